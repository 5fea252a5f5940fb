import { basename } from "node:path";
import type { Metrics } from "../../common/inference/metrics.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import type { Loaded } from "../../common/protocol/worker.ts";
import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { formatBytes } from "../../common/support/units.ts";
import { describeExpertCache } from "../../models/experts.ts";
import type { OpenedFiles } from "../../models/opened-files.ts";
import { trialLimits } from "../probes/first-trial.ts";
import { Launcher } from "../supervisor/launcher.ts";
import { Supervisor } from "../supervisor/supervisor.ts";
import { prepareSpec } from "./prepare.ts";

/** Starts a further worker for a model that is loaded, in its turn among all loads. */
export type SuperviseLater = (
  settings: ModelSettings,
  targets: Target[],
  options: { signal: AbortSignal; metrics?: Metrics },
) => Promise<Supervisor>;

/** Loads a model on the first of `targets` that is there, and keeps it loaded. */
export async function supervise(
  spec: Omit<LoadSpec, "target">,
  targets: Target[],
  { metrics, files, signal }: { metrics: Metrics; files: OpenedFiles; signal?: AbortSignal },
): Promise<Supervisor> {
  const launcher = new Launcher(spec, targets, async (each) => {
    const prepared = await prepareSpec(each);
    return { ...prepared, limits: { ...each.limits, ...(await trialLimits(prepared)) } };
  });
  const worker = await launcher.start(signal);
  if (files.replaced()) {
    await worker.process.kill();
    throw new UserError(`${files.outdated} after it was opened: try again once it is whole`);
  }
  announce(spec.settings, worker.loaded);
  const { name, mostCells = Infinity } = worker.target.profile;
  if ((spec.settings.contextSize ?? 0) > mostCells) log.info(`${name} takes a context of ${mostCells} tokens at most`);
  return new Supervisor(launcher, worker, metrics, files);
}

function announce({ path, contextSize }: ModelSettings, { facts, plan, deviceDescription }: Loaded): void {
  const { memory, joinAbove, expertCache, model } = plan;
  const taken = memory.needs.map(({ pool, bytes }) => `${formatBytes(bytes)} of ${pool}`).join(" and ");
  const context = `${plan.settings.contextSize} tokens of context for ${facts.parallel} requests at once`;
  log.info(`loaded ${basename(path)} on ${facts.device} (${deviceDescription.trim()}): ${context}, ${taken}`);
  if (expertCache) log.info(`experts are read from disk: ${describeExpertCache(expertCache, model.experts)}`);
  if (joinAbove) log.info(`each slot has a KV pool of ${joinAbove} tokens, until a request needs more`);
  if (contextSize !== undefined && contextSize > facts.trainedContextSize && contextSize > facts.contextSize) {
    const trained = `the model was trained on ${facts.trainedContextSize} tokens`;
    log.info(`--ctx-size is ${contextSize} and ${trained}: one request may hold ${facts.contextSize}`);
  }
}
