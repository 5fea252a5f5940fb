import { basename } from "node:path";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { writeAtomically } from "../../support/atomic.ts";
import { UserError } from "../../support/errors.ts";
import { type Progress, startProgress } from "../../support/progress.ts";
import { selfCommand } from "../../support/self.ts";
import { needsImportance, type QuantizationType } from "./types.ts";

export { QUANTIZATION_TYPES, type QuantizationType, quantizationType } from "./types.ts";

export interface QuantizeJob {
  /** The absolute path of a GGUF file, or of any shard of a split one. */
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
  if (job.hadamard && job.type !== "Q4_0") throw new UserError(`--hadamard needs --type q4_0, not ${job.type}`, 2);
  if (needsImportance(job.type) && !job.imatrix) {
    throw new UserError(`${job.type} needs an importance matrix: run engine quantize with --imatrix`, 2);
  }
  await writeAtomically(job.output, (output) => runChild({ ...job, output }));
}

async function runChild({ source, output, type, hadamard, imatrix, threads, signal }: QuantizeJob): Promise<void> {
  const flags = Object.entries({ type, hadamard, imatrix, threads })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `--${name}=${value}`);
  const command = selfCommand("quantize", source, output, "--child", ...flags);
  const child = Bun.spawn(command, { stdin: "ignore", stdout: "pipe", stderr: "pipe", env: process.env, signal });
  const label = `Quantizing ${basename(source)} to ${hadamard ? "Hadamard-rotated " : ""}${type}`;
  const [errors, code] = await Promise.all([child.stderr.text(), child.exited, showProgress(label, child.stdout)]);
  signal?.throwIfAborted();
  if (code === 0) return;
  const cause = errors.match(/^error: (.*)/m)?.[1] ?? `the quantizer ended with ${child.signalCode ?? code}. ${errors}`;
  throw new UserError(`cannot quantize ${basename(source)}: ${cause}`);
}

async function showProgress(label: string, reports: ReadableStream<Uint8Array>): Promise<void> {
  let progress: Progress | undefined;
  for await (const line of createInterface(Readable.from(reports))) {
    const [done = 0, total = 0] = line.split(" ").map(Number);
    progress ??= startProgress(label, total, (count) => `${count} tensors`);
    progress.update(done);
  }
  progress?.stop();
}
