import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { formatBytes } from "../../common/support/units.ts";
import { readFacts } from "../facts.ts";
import { readGguf } from "../gguf/read.ts";
import { type QuantizeJob, quantizeModel } from "./index.ts";

/** `engine quantize`. It never replaces a file. `findSource` may download, so it is called after the checks. */
export async function runQuantizeCommand(
  job: Omit<QuantizeJob, "source">,
  findSource: () => Promise<string>,
): Promise<void> {
  if (existsSync(job.output)) throw new UserError(`${job.output} already exists: remove it, or name another file`);
  if (job.imatrix && !(await isImportanceMatrix(job.imatrix))) {
    throw new UserError(`${job.imatrix} is not an importance matrix: make one with llama-imatrix`);
  }
  const source = await readFacts(await findSource());

  await quantizeModel({ ...job, source: source.path }).catch((error) => {
    throw error instanceof UserError ? error : new UserError(`cannot write ${job.output}: ${messageOf(error)}`);
  });
  const { size } = await stat(job.output);
  log.info(`Wrote ${job.output}: ${formatBytes(size)}, from ${formatBytes(source.weightBytes)}`);
}

// This is checked here because llama.cpp's reader can allocate gigabytes before it rejects a model or a text file.
async function isImportanceMatrix(path: string): Promise<boolean> {
  const start = await Bun.file(path)
    .slice(0, 12)
    .text()
    .catch((error) => {
      throw new UserError(`cannot read ${path}: ${messageOf(error)}`);
    });
  // The older format has no magic number: its first tensor's name follows a count and a length.
  if (!start.startsWith("GGUF")) return /\0(blk\.|outp|toke)$/.test(start);
  return (await readGguf(path)).tensors.some(({ name }) => name.endsWith(".in_sum2"));
}
