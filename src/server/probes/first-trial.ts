// An added runtime's backend is one that we have never run, so it is tried before its first request.
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { shareOf } from "../../common/inference/share.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { log } from "../../common/support/log.ts";
import { cachePath } from "../../common/support/paths.ts";
import { readStoredJson, rememberJson } from "../../common/support/stored-json.ts";
import { GiB } from "../../common/support/units.ts";
import { driverSwitches } from "../../runtime/driver-cache.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { chooseTargets } from "../routing/targets.ts";
import { nameOf } from "../supervisor/process.ts";
import { Trial } from "../supervisor/trial.ts";
import { agreement } from "./agreement.ts";
import { COMPARED_TOKENS, oneByOne, predict } from "./predictions.ts";

const Verdict = Type.Object({
  format: Type.Literal(2),
  /** `mixes`: right for one sequence, and wrong for two. `wrong`: not the CPU's result even for one. */
  result: Type.Union([Type.Literal("sound"), Type.Literal("mixes"), Type.Literal("wrong")]),
});
type Result = (typeof Verdict.static)["result"];

interface Finding {
  result: Result;
  /** What failed, if the trial was not whole. Such a fault may pass, so the result holds for this start only. */
  doubt?: string;
}

/** The CPU computes the trial's hundred tokens in seconds on a model up to this size. */
const CHEAP_ON_CPU = 4 * GiB;

/** Unlike each other, so that a sequence that sees the other's cells predicts something else. */
const TEXTS = [
  "The lighthouse keeper counted the ships that passed before dawn, and wrote each name in a green book. ",
  "for (let index = 0; index < rows.length; index++) { total += rows[index].price * 42; }\n",
];

/** What a device must do without, because the trial found that it computes wrongly with it. */
export interface TrialLimits {
  /** The device may hold only one request at a time. */
  oneSequence?: true;
  /** All slots must share one KV pool. */
  onePool?: true;
}

/** The spec as it may be served. */
export async function afterFirstTrial(spec: LoadSpec): Promise<LoadSpec> {
  const { oneSequence, onePool } = await trialLimits(spec, Boolean(shareOf(spec.settings)));
  if (oneSequence) return { ...spec, settings: { ...spec.settings, parallel: 1, unifiedKv: false } };
  return onePool ? { ...spec, settings: { ...spec.settings, divideContext: false } } : spec;
}

/**
 * Throws `DeviceAbsent` if the spec's device computes this kind of model wrongly.
 * `mayDivide` says that the context might be divided among the slots, in which case that layout is tried too.
 */
export async function trialLimits(spec: LoadSpec, mayDivide: boolean): Promise<TrialLimits> {
  const { target, settings, model } = spec;
  const added = target.runtime.manifest.name !== BUILT_IN && target.profile.library !== undefined;
  if (!added || settings.trial === false || settings.task !== "generate") return {};

  const finding = await findingOn(spec);
  const result = finding?.result;
  const subject = `${model.architecture} on ${nameOf(target)}`;
  if (result === "wrong") {
    throw new DeviceAbsent(`${subject} disagrees with the CPU: use another device or build, and see engine check`);
  }
  if (result === "mixes") {
    const fault = finding?.doubt ? "has not been shown to keep apart" : "mixes up";
    log.warn(`${subject} ${fault} sequences that share its memory, so it will hold one request at a time`);
    return { oneSequence: true };
  }
  if (!mayDivide) return {};

  // Attention takes other kernels with a pool for each slot than with one pool.
  const divided = await findingOn({ ...spec, settings: { ...settings, unifiedKv: false } }).catch(() => undefined);
  if (divided?.result === "sound") return {};
  log.warn(`${subject} fails with a KV pool for each slot, so all will share one`);
  return { onePool: true };
}

async function findingOn(spec: LoadSpec): Promise<Finding | undefined> {
  const { target, settings, model } = spec;
  const cheap = model.weightBytes <= CHEAP_ON_CPU;
  // A backend has a kernel for each type of weight and of cache, and any one of them may be the faulty one.
  const kind = [model.architecture, Object.keys(model.tensorTypes).sort(), model.hadamardStamp, cheap];
  const attention = [settings.flashAttention, settings.cacheTypeK, settings.cacheTypeV, settings.unifiedKv];
  const place = [target.profile.name, target.deviceNames, target.runtime.manifest.hash, driverSwitches()];
  const path = cachePath("probes", `trial-${contentKey(JSON.stringify([kind, attention, place]))}.json`);
  const stored = await readStoredJson(path).catch(() => undefined);
  if (Value.Check(Verdict, stored)) return { result: stored.result };

  try {
    const finding = await run(spec, cheap);
    if (finding.doubt) {
      log.warn(`the trial on ${nameOf(target)} will run again at the next start, since ${finding.doubt}`);
      return finding;
    }
    const about = {
      device: target.profile.name,
      runtime: target.runtime.manifest.name,
      architecture: model.architecture,
    };
    await rememberJson(path, { format: 2, ...about, result: finding.result });
    return finding;
  } catch (error) {
    if (error instanceof DeviceAbsent) throw error;
    // The real load meets these too, and words them for the user's own settings.
    if (error instanceof UserError) return undefined;
    throw new DeviceAbsent(`${nameOf(target)} fails on a short prompt: ${messageOf(error)}`);
  }
}

async function run(spec: LoadSpec, withCpu: boolean): Promise<Finding> {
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
  const reference = withCpu ? await onCpu(spec, settings, sequences) : alone;
  const doubt = reference ? undefined : "the CPU gave no result to compare with";
  // Against itself, this still fails for numbers that are not finite.
  if (!agreement(alone, reference ?? alone).passed) return { result: "wrong" };
  try {
    return agreement(await predict(trial, sequences), alone).passed ? { result: "sound", doubt } : { result: "mixes" };
  } catch (error) {
    return { result: "mixes", doubt: `two sequences at once failed: ${messageOf(error)}` };
  }
}

/** On the built-in runtime or, for a file that only the added one can read, on that one's CPU. */
async function onCpu({ target, model }: LoadSpec, given: ModelSettings, sequences: number[][]) {
  for (const runtime of [BUILT_IN, ...(model.hadamardStamp === undefined ? [target.runtime.manifest.name] : [])]) {
    const settings = { ...given, device: "cpu", runtime, rpc: [] };
    try {
      const [cpu] = await chooseTargets(settings);
      if (!cpu) continue;
      await using trial = await Trial.open({ target: cpu, settings, model }, 2 * COMPARED_TOKENS);
      const rows = await oneByOne(trial, sequences);
      // Numbers that are not finite would be held against the device.
      if (agreement(rows, rows).passed) return rows;
    } catch (error) {
      log.debug(`the CPU of ${runtime} gives no reference: ${messageOf(error)}`);
    }
  }
  return undefined;
}
