// An added runtime's backend is one that we have never run, so it is tried before its first request.
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { ModelSettings } from "../inference/settings.ts";
import { shareOf } from "../inference/share.ts";
import { DeviceAbsent } from "../ipc/calls.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import { chooseTargets } from "../routing/targets.ts";
import { BUILT_IN } from "../runtime/embedded.ts";
import { nameOf } from "../supervisor/process.ts";
import { Trial } from "../supervisor/trial.ts";
import { messageOf, UserError } from "../support/errors.ts";
import { contentKey } from "../support/hash.ts";
import { log } from "../support/log.ts";
import { cachePath } from "../support/paths.ts";
import { readStoredJson, rememberJson } from "../support/stored-json.ts";
import { GiB } from "../support/units.ts";
import { driverSwitches } from "../warmup/driver-cache.ts";
import { agreement } from "./agreement.ts";
import { COMPARED_TOKENS, oneByOne, predict } from "./predictions.ts";

const Verdict = Type.Object({
  format: Type.Literal(1),
  /** `mixes`: right for one sequence, and wrong for two. `wrong`: not the CPU's result even for one. */
  result: Type.Union([Type.Literal("sound"), Type.Literal("mixes"), Type.Literal("wrong")]),
});
type Result = (typeof Verdict.static)["result"];

/** The CPU computes the trial's hundred tokens in seconds on a model up to this size. */
const CHEAP_ON_CPU = 4 * GiB;

/** Unlike each other, so that a sequence that sees the other's cells predicts something else. */
const TEXTS = [
  "The lighthouse keeper counted the ships that passed before dawn, and wrote each name in a green book. ",
  "for (let index = 0; index < rows.length; index++) { total += rows[index].price * 42; }\n",
];

/** The spec as it may be served. Throws `DeviceAbsent` if its device computes this kind of model wrongly. */
export async function afterFirstTrial(spec: LoadSpec): Promise<LoadSpec> {
  const { target, settings, model } = spec;
  const added = target.runtime.manifest.name !== BUILT_IN && target.profile.library !== undefined;
  if (!added || settings.trial === false || settings.task !== "generate") return spec;

  const result = await resultOf(spec);
  const subject = `${model.architecture} on ${nameOf(target)}`;
  if (result === "wrong") {
    throw new DeviceAbsent(`${subject} disagrees with the CPU: use another device or build, and see engine check`);
  }
  if (result !== "mixes") return shareOf(settings) ? afterTrialOfShares(spec) : spec;
  log.warn(`${subject} mixes up sequences that share its memory, so it will hold one request at a time`);
  return { ...spec, settings: { ...settings, parallel: 1, unifiedKv: false } };
}

/** A pool for each slot takes other kernels than one pool does. */
async function afterTrialOfShares(spec: LoadSpec): Promise<LoadSpec> {
  const { target, settings, model } = spec;
  const result = await resultOf({ ...spec, settings: { ...settings, unifiedKv: false } }).catch(() => undefined);
  if (result === "sound") return spec;
  log.warn(`${model.architecture} on ${nameOf(target)} fails with a KV pool for each slot, so all will share one`);
  return { ...spec, settings: { ...settings, divideContext: false } };
}

async function resultOf(spec: LoadSpec): Promise<Result | undefined> {
  const { target, settings, model } = spec;
  const cheap = model.weightBytes <= CHEAP_ON_CPU;
  // A backend has a kernel for each type of weight and of cache, and any one of them may be the faulty one.
  const kind = [model.architecture, Object.keys(model.tensorTypes).sort(), model.hadamardStamp, cheap];
  const attention = [settings.flashAttention, settings.cacheTypeK, settings.cacheTypeV, settings.unifiedKv];
  const place = [target.profile.name, target.deviceNames, target.runtime.manifest.hash, driverSwitches()];
  const path = cachePath("probes", `trial-${contentKey(JSON.stringify([kind, attention, place]))}.json`);
  const stored = await readStoredJson(path).catch(() => undefined);
  if (Value.Check(Verdict, stored)) return stored.result;

  try {
    const result = await run(spec, cheap);
    const about = {
      device: target.profile.name,
      runtime: target.runtime.manifest.name,
      architecture: model.architecture,
    };
    await rememberJson(path, { format: 1, ...about, result });
    return result;
  } catch (error) {
    if (error instanceof DeviceAbsent) throw error;
    // The real load meets these too, and words them for the user's own settings.
    if (error instanceof UserError) return undefined;
    throw new DeviceAbsent(`${nameOf(target)} fails on a short prompt: ${messageOf(error)}`);
  }
}

async function run(spec: LoadSpec, withCpu: boolean): Promise<Result> {
  const small = { contextSize: 512, parallel: 2, draft: { kind: "none" }, projector: undefined } as const;
  const settings: ModelSettings = { ...spec.settings, ...small };
  await using trial = await Trial.open({ ...spec, settings }, 2 * COMPARED_TOKENS);
  log.info(`trying ${spec.model.architecture} on ${nameOf(spec.target)} for the first time`);
  const sequences = await Promise.all(
    TEXTS.map(async (text) =>
      [...trial.facts.start, ...(await trial.tokenize(text.repeat(4)))].slice(0, 16 + COMPARED_TOKENS),
    ),
  );
  const alone = await oneByOne(trial, sequences);
  const reference = (withCpu && (await onCpu(spec, settings, sequences))) || alone;
  // Against itself, this still fails for numbers that are not finite.
  if (!agreement(alone, reference).passed) return "wrong";
  const together = await predict(trial, sequences).catch(() => undefined);
  return together && agreement(together, alone).passed ? "sound" : "mixes";
}

/** On the built-in runtime or, for a file that only the added one can read, on that one's CPU. */
async function onCpu({ target, model }: LoadSpec, given: ModelSettings, sequences: number[][]) {
  for (const runtime of [BUILT_IN, ...(model.hadamardStamp === undefined ? [target.runtime.manifest.name] : [])]) {
    const settings = { ...given, device: "cpu", runtime, rpc: [] };
    try {
      const [cpu] = await chooseTargets(settings);
      if (!cpu) continue;
      await using trial = await Trial.open({ target: cpu, settings, model }, 2 * COMPARED_TOKENS);
      return await oneByOne(trial, sequences);
    } catch (error) {
      log.debug(`the CPU of ${runtime} gives no reference: ${messageOf(error)}`);
    }
  }
  return undefined;
}
