// An added runtime's backend is one that we have never run, so it is tried before its first request.
import { type Static, Type } from "@sinclair/typebox";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadLimits, LoadSpec } from "../../common/protocol/load.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { GiB } from "../../common/support/units.ts";
import { mayDivide } from "../../models/division.ts";
import { requiredSettings } from "../../models/load-settings.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { verdictOn } from "../../runtime/probes/store.ts";
import type { Site, Verdict } from "../../runtime/probes/verdict.ts";
import { chooseTargets } from "../routing/targets.ts";
import { nameOf } from "../supervisor/process.ts";
import { Trial } from "../supervisor/trial.ts";
import { findSite } from "./find-site.ts";
import { agreement, COMPARED_TOKENS, oneByOne, predict } from "./predictions.ts";

/** `mixes` means right for one sequence and wrong for two at once. `wrong` means wrong even for one. */
const Behaviour = Type.Union([Type.Literal("sound"), Type.Literal("mixes"), Type.Literal("wrong")]);
type TrialVerdict = Verdict<Static<typeof Behaviour>>;

/** The CPU computes the trial's hundred tokens in seconds on a model up to this size. */
const CHEAP_ON_CPU = 4 * GiB;

/** The texts are unlike each other, so that a sequence that reads the other's cells gets different predictions. */
const TEXTS = [
  "The lighthouse keeper counted the ships that passed before dawn, and wrote each name in a green book. ",
  "for (let index = 0; index < rows.length; index++) { total += rows[index].price * 42; }\n",
];

/**
 * What a spec's device must do without, because it computes wrongly with it. Throws `DeviceAbsent` if it is wrong even
 * for one sequence.
 */
export async function trialLimits(spec: LoadSpec): Promise<LoadLimits> {
  const { target, settings, model } = spec;
  const added = target.runtime.manifest.name !== BUILT_IN && target.profile.library !== undefined;
  if (!added || settings.trial === false || settings.task !== "generate") return {};

  const site = await findSite(spec);
  const verdict = await trialVerdict(spec, site);
  const subject = `${model.architecture} on ${nameOf(target)}`;
  if (verdict?.evidence === "wrong") {
    throw new DeviceAbsent(`${subject} disagrees with the CPU: use another device or build, and see engine check`);
  }
  if (verdict?.evidence === "mixes") {
    const fault = verdict.result === "inconclusive" ? "has not been shown to keep apart" : "mixes up";
    log.warn(`${subject} ${fault} sequences that share its memory, so it will hold one request at a time`);
    return { oneSequence: true };
  }
  if (!mayDivide(spec)) return {};

  // Attention takes other kernels with a pool for each slot than with one pool.
  const divided = await trialVerdict({ ...spec, settings: { ...settings, unifiedKv: false } }, site).catch(
    () => undefined,
  );
  if (divided?.evidence === "sound") return {};
  log.warn(`${subject} fails with a KV pool for each slot, so all will share one`);
  return { onePool: true };
}

/** There is no verdict if the model cannot be loaded with these settings. */
async function trialVerdict(spec: LoadSpec, site: Site): Promise<TrialVerdict | undefined> {
  const { target, model } = spec;
  const settings = requiredSettings(spec);
  const cheap = model.weightBytes <= CHEAP_ON_CPU;
  // A backend has a kernel for each type of weight and of cache, and any one of them may be the faulty one.
  const weights = [model.architecture, Object.keys(model.tensorTypes).sort(), model.hadamardStamp, cheap];
  const attention = [settings.flashAttention, settings.cacheTypeK, settings.cacheTypeV, settings.unifiedKv];
  const kind = [target.profile.name, weights, attention];
  try {
    const key = { probe: "trial", site, kind, model: model.architecture, evidence: Behaviour } as const;
    return await verdictOn(key, () => run(spec, cheap), log.warn);
  } catch (error) {
    if (error instanceof DeviceAbsent) throw error;
    // The real load will meet the same error, and reports it in terms of the user's own settings.
    if (error instanceof UserError) return undefined;
    throw new DeviceAbsent(`${nameOf(target)} fails on a short prompt: ${messageOf(error)}`);
  }
}

async function run(spec: LoadSpec, withCpu: boolean): Promise<TrialVerdict> {
  const small = { contextSize: 512, parallel: 2, draft: { kind: "none" }, projector: undefined } as const;
  const settings: ModelSettings = { ...requiredSettings(spec), ...small };
  await using trial = await Trial.open({ target: spec.target, model: spec.model, settings }, 2 * COMPARED_TOKENS);
  log.info(`trying ${spec.model.architecture} on ${nameOf(spec.target)} for the first time`);
  const sequences = await Promise.all(
    TEXTS.map(async (text) =>
      [...trial.facts.start, ...(await trial.tokenize(text.repeat(4)))].slice(0, 16 + COMPARED_TOKENS),
    ),
  );
  const alone = await oneByOne(trial, sequences);
  const reference = withCpu ? await onCpu(spec, settings, sequences) : alone;
  // Without a reference the logits are compared with themselves, which still fails if they are not finite.
  if (!agreement(alone, reference ?? alone).passed) {
    return { result: "fail", why: "it disagrees with the CPU", evidence: "wrong" };
  }
  try {
    if (!agreement(await predict(trial, sequences), alone).passed) {
      return { result: "fail", why: "it mixes up sequences", evidence: "mixes" };
    }
  } catch (error) {
    return { result: "inconclusive", why: `two sequences at once failed: ${messageOf(error)}`, evidence: "mixes" };
  }
  if (!reference) return { result: "inconclusive", why: "the CPU gave no result to compare with", evidence: "sound" };
  return { result: "pass", evidence: "sound" };
}

/** The reference logits, from the built-in runtime's CPU or, if that cannot read the file, from the added runtime's. */
async function onCpu({ target, model }: LoadSpec, given: ModelSettings, sequences: number[][]) {
  const addedWillDo = model.hadamardStamp === undefined || target.runtime.traits.readsStamp;
  for (const runtime of addedWillDo ? [BUILT_IN, target.runtime.manifest.name] : [BUILT_IN]) {
    const settings = { ...given, device: "cpu", runtime, rpc: [] };
    try {
      const [cpu] = await chooseTargets(settings);
      if (!cpu) continue;
      await using trial = await Trial.open({ target: cpu, settings, model }, 2 * COMPARED_TOKENS);
      const rows = await oneByOne(trial, sequences);
      // A reference that is not finite would make a sound device fail.
      if (agreement(rows, rows).passed) return rows;
    } catch (error) {
      log.debug(`the CPU of ${runtime} gives no reference: ${messageOf(error)}`);
    }
  }
  return undefined;
}
