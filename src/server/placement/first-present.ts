import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { log } from "../../common/support/log.ts";
import { readFacts } from "../../models/facts.ts";
import { situationOf, targetsOf } from "../routing/targets.ts";
import { prepareSpec } from "./prepare.ts";

/** Runs `work` on the target that `serve` would use: the first whose device is there. */
export async function onFirstPresent<T>(settings: ModelSettings, work: (spec: LoadSpec) => Promise<T>): Promise<T> {
  const model = await readFacts(settings.path);
  const targets = targetsOf(await situationOf(settings, model));
  return firstPresent(targets, async (target) => work(await prepareSpec({ target, settings, model })));
}

/** The result of `attempt` on the first candidate whose device is there. If none is, it throws the last absence. */
export async function firstPresent<Candidate, T>(
  candidates: readonly Candidate[],
  attempt: (candidate: Candidate) => Promise<T>,
): Promise<T> {
  let absence = new DeviceAbsent("there is no device to try");
  for (const candidate of candidates) {
    try {
      return await attempt(candidate);
    } catch (error) {
      if (!(error instanceof DeviceAbsent)) throw error;
      log.debug(`passing over a device: ${error.message}`);
      absence = error;
    }
  }
  throw absence;
}
