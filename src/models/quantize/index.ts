import { basename } from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { ChildLost } from "../../common/ipc/calls.ts";
import { Child } from "../../common/ipc/child.ts";
import { writeAtomically } from "../../common/support/atomic.ts";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";
import { type Progress, startProgress } from "../../common/support/progress.ts";
import { selfCommand } from "../../common/support/self.ts";
import { needsImportance, type QuantizationType } from "./types.ts";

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
}

export interface QuantizeCalls {
  /** Writes `output` in place. The native code prints its progress as lines of `TENSORS_DONE TOTAL`. */
  quantize(job: QuantizeJob): void;
}

/** Writes a quantized copy of a model in a child process, and leaves no partial file on failure. */
export async function quantizeModel(job: QuantizeJob): Promise<void> {
  if (job.hadamard && job.type !== "Q4_0") throw new UsageError(`--hadamard needs --type q4_0, not ${job.type}`);
  if (needsImportance(job.type) && !job.imatrix) {
    throw new UsageError(`${job.type} needs an importance matrix: run engine quantize with --imatrix`);
  }
  await writeAtomically(job.output, (output) => runChild({ ...job, output }));
}

async function runChild(job: QuantizeJob): Promise<void> {
  const name = basename(job.source);
  const label = `Quantizing ${name} to ${job.hadamard ? "Hadamard-rotated " : ""}${job.type}`;
  let shown: Promise<void> | undefined;
  const child = new Child(selfCommand("__quantize"), { readOutput: (output) => (shown = showProgress(label, output)) });
  try {
    await child.connect<QuantizeCalls>().call("quantize", job);
  } catch (error) {
    const cause = error instanceof ChildLost ? `the quantizer failed (${error.message})` : messageOf(error);
    throw new UserError(`cannot quantize ${name}: ${cause}`);
  } finally {
    await child.kill();
    await shown;
  }
}

async function showProgress(label: string, reports: Readable): Promise<void> {
  let progress: Progress | undefined;
  for await (const line of createInterface(reports)) {
    const [done = 0, total = 0] = line.split(" ").map(Number);
    progress ??= startProgress(label, total, (count) => `${count} tensors`);
    progress.update(done);
  }
  progress?.stop();
}
