import type { ModelSettings } from "../inference/settings.ts";
import { DeviceAbsent } from "../ipc/calls.ts";
import { readFacts } from "../models/facts.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import { situationOf, targetsOf } from "../routing/targets.ts";
import { prepareSpec } from "./prepare.ts";

/** Runs `work` on the target that `serve` would use: the first whose device is there. */
export async function onFirstPresent<T>(settings: ModelSettings, work: (spec: LoadSpec) => Promise<T>): Promise<T> {
  const model = await readFacts(settings.path);
  let absence: unknown;
  for (const target of targetsOf(await situationOf(settings, model))) {
    try {
      return await work(await prepareSpec({ target, settings, model }));
    } catch (error) {
      if (!(error instanceof DeviceAbsent)) throw error;
      absence = error;
    }
  }
  throw absence;
}
