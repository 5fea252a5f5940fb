import { basename } from "node:path";
import { writeAtomically } from "../../support/atomic.ts";
import { UserError } from "../../support/errors.ts";
import { selfCommand } from "../../support/self.ts";
import type { QuantizationType } from "./types.ts";

export { QUANTIZATION_TYPES, type QuantizationType, quantizationType } from "./types.ts";

export interface QuantizeJob {
  /** The absolute path of a GGUF file, or of the first part of a split one. */
  source: string;
  output: string;
  type: QuantizationType;
  /** Rotates the weights first. Only with Q4_0. */
  hadamard?: boolean;
  /** The path of an importance matrix. */
  imatrix?: string;
  threads?: number;
  signal?: AbortSignal;
}

/** Writes a quantized copy of a model, whole or not at all. The native work runs in a child process. */
export async function quantizeModel(job: QuantizeJob): Promise<void> {
  await writeAtomically(job.output, (output) => runChild({ ...job, output }));
}

async function runChild({ source, output, type, hadamard, imatrix, threads, signal }: QuantizeJob): Promise<void> {
  const flags = Object.entries({ type, hadamard, imatrix, threads })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `--${name}=${value}`);
  const command = selfCommand("quantize", source, output, "--child", ...flags);
  const child = Bun.spawn(command, { stdin: "ignore", stdout: "pipe", stderr: "pipe", env: process.env, signal });
  const [, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  signal?.throwIfAborted();
  if (code !== 0) throw new UserError(`cannot quantize ${basename(source)}: ${errors.trim().replace(/^error: /, "")}`);
}
