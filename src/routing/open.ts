import { basename } from "node:path";
import type { Inference } from "../inference/inference.ts";
import type { Metrics } from "../inference/metrics.ts";
import type { ModelSettings } from "../inference/settings.ts";
import { readFacts } from "../models/facts.ts";
import { log } from "../support/log.ts";
import { formatBytes } from "../support/units.ts";
import { Launcher } from "../worker/launcher.ts";
import type { Loaded } from "../worker/protocol.ts";
import { Supervisor } from "../worker/supervisor.ts";
import { chooseTargets } from "./targets.ts";

export interface OpenOptions {
  metrics: Metrics;
  signal?: AbortSignal;
  onProgress?(fraction: number): void;
}

/** Loads a model on the best device that is there. A failure is a `UserError`, such as `DoesNotFit`. */
export async function openModel(settings: ModelSettings, { metrics, signal }: OpenOptions): Promise<Inference> {
  const [model, targets] = await Promise.all([readFacts(settings.path), chooseTargets(settings)]);
  const launcher = new Launcher({ settings, model }, targets);
  const worker = await launcher.start(signal);
  announce(settings, worker.loaded);
  return new Supervisor(launcher, worker, settings, metrics);
}

function announce({ path, contextSize }: ModelSettings, { facts, memory, deviceDescription }: Loaded): void {
  const taken = memory.needs.map(({ pool, bytes }) => `${formatBytes(bytes)} of ${pool}`).join(" and ");
  const context = `${memory.contextSize} tokens of context for ${facts.parallel} requests at once`;
  log.info(`loaded ${basename(path)} on ${facts.device} (${deviceDescription.trim()}): ${context}, ${taken}`);
  if (contextSize !== undefined && contextSize > facts.trainedContextSize && contextSize > facts.contextSize) {
    const trained = `the model was trained on ${facts.trainedContextSize} tokens`;
    log.info(`--ctx-size is ${contextSize} and ${trained}: one request may hold ${facts.contextSize}`);
  }
}
