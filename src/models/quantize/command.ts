import { existsSync } from "node:fs";
import { stat } from "node:fs/promises";
import { messageOf, UserError } from "../../support/errors.ts";
import { log } from "../../support/log.ts";
import { formatBytes } from "../../support/units.ts";
import { readFacts } from "../facts.ts";
import { resolveModel } from "../resolve.ts";
import { type QuantizeJob, quantizeModel } from "./index.ts";

/** `engine quantize`. The source is whatever `-m` takes, and no file is ever replaced. */
export async function runQuantizeCommand(job: QuantizeJob): Promise<void> {
  if (existsSync(job.output)) throw new UserError(`${job.output} already exists: remove it, or name another file`);
  if (job.imatrix && !existsSync(job.imatrix)) throw new UserError(`${job.imatrix} does not exist: check --imatrix`);
  const source = await readFacts((await resolveModel({ path: job.source })).path);

  await quantizeModel({ ...job, source: source.path }).catch((error) => {
    throw error instanceof UserError ? error : new UserError(`cannot write ${job.output}: ${messageOf(error)}`);
  });
  const { size } = await stat(job.output);
  log.info(`Wrote ${job.output}: ${formatBytes(size)}, from ${formatBytes(source.weightBytes)}`);
}
