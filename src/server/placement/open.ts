import type { Inference } from "../../common/inference/inference.ts";
import type { Metrics } from "../../common/inference/metrics.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { contentKey } from "../../common/support/hash.ts";
import { log } from "../../common/support/log.ts";
import { readFacts } from "../../models/facts.ts";
import { OpenedFiles } from "../../models/opened-files.ts";
import { allRuntimes } from "../../runtime/installed.ts";
import { decide, dependsOnClass, type Situation } from "../routing/decide.ts";
import { parseDevice, profilesOf } from "../routing/profiles.ts";
import { situationOf, targetsOf } from "../routing/targets.ts";
import { Lanes } from "./lanes.ts";
import { Router } from "./router.ts";
import { SplitRoute } from "./split.ts";
import { type SuperviseLater, supervise } from "./supervise.ts";

export interface OpenOptions {
  metrics: Metrics;
  signal?: AbortSignal;
  /** Whether another model would be unloaded if this one did not fit. */
  canMakeRoom?: boolean;
  /** Runs a later load for this model, such as that of a second device's worker, when no other load is running. */
  inTurn?<T>(load: () => Promise<T>, signal: AbortSignal): Promise<T>;
}

/** Loads a model on the best device that is there. A failure is a `UserError`, such as `DoesNotFit`. */
export async function openModel(settings: ModelSettings, options: OpenOptions): Promise<Inference> {
  const files = OpenedFiles.of(settings);
  try {
    return await place(await withPrefillRuntimes(settings), { ...options, files });
  } catch (error) {
    files.close();
    throw error;
  }
}

async function place(settings: ModelSettings, options: OpenOptions & { files: OpenedFiles }): Promise<Inference> {
  const model = await readFacts(settings.path);
  const situation = await situationOf(settings, model);
  const targets = targetsOf(situation);
  announceClosed(situation);
  const { layaModel, prefill } = settings.task === "generate" ? settings : { layaModel: undefined, prefill: undefined };
  if (prefill) parseDevice(prefill.device, profilesOf(situation.runtimes), "--prefill-device");
  const usesLaya = layaModel && dependsOnClass(situation);
  if (layaModel && !usesLaya) log.info("--laya-model is not used, since every class of request gets the same device");
  // It is opened before the model, whose load is long, so that a wrong file is refused at once.
  const classifier = usesLaya ? await (await import("./laya.ts")).openLaya(layaModel) : undefined;
  try {
    const limits = options.canMakeRoom ? ({ sharesMemory: true } as const) : undefined;
    const first = await supervise({ settings, model, limits }, targets, options);
    const { inTurn = (load) => load() } = options;
    const later: SuperviseLater = (settings, targets, { signal, metrics = options.metrics }) => {
      // Requests are admitted for the first worker's context, so each other worker must hold as much.
      const spec = {
        settings,
        model,
        limits: { contextSize: first.plan.settings.contextSize, sharesMemory: true },
      } as const;
      return inTurn(() => supervise(spec, targets, { metrics, files: options.files, signal }), signal);
    };
    const split = prefill && new SplitRoute({ ...settings, prefill }, first, later, options.metrics);
    return new Router(new Lanes(first, situation, later), { classifier, split });
  } catch (error) {
    await classifier?.stop();
    throw error;
  }
}

/** Says why a device that is installed and would have come first is not even tried. */
function announceClosed(situation: Situation): void {
  for (const option of decide(situation)) {
    if (option.kind === "open") return;
    if (option.runtime) log.info(`passing over ${option.profile.name}: ${option.why}`);
  }
}

/** State that the split route computed depends on a second runtime, so the disk cache's key must include that. */
async function withPrefillRuntimes(settings: ModelSettings): Promise<ModelSettings> {
  if (!settings.prefill) return settings;
  const runtimes = contentKey(...(await allRuntimes()).map(({ manifest }) => manifest.hash));
  return { ...settings, prefill: { ...settings.prefill, runtimes } };
}
