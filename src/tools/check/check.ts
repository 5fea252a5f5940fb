import type { ModelSettings } from "../../common/inference/settings.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import { messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { type ModelFacts, readFacts } from "../../models/facts.ts";
import { onFirstPresent } from "../../server/placement/first-present.ts";
import { agreement, COMPARED_TOKENS, oneByOne, predict } from "../../server/probes/predictions.ts";
import { type CheckRecord, placeOf, recordCheck } from "../../server/routing/registry.ts";
import { UnknownArchitecture } from "../../server/supervisor/process.ts";
import { Trial } from "../../server/supervisor/trial.ts";
import type { PromptComparison } from "./comparison.ts";
import { passage } from "./passage.ts";
import { presentTarget } from "./present.ts";
import { type StepResult, serveTest } from "./serve-test.ts";
import { CONTEXT_SIZE } from "./served.ts";

const PROMPTS = { short: 64, long: 5120, shortOnes: 3 };

export interface CheckFindings {
  /** What kept the device from computing at all. */
  fault?: string;
  comparisons: PromptComparison[];
  serve: StepResult[];
}

/** The output of `engine check --json`. */
export type CheckReport = Omit<CheckRecord, "date"> & CheckFindings & { passed: boolean };

/** Compares a device with the CPU on a model, serves the model there, and records the result. */
export async function checkDevice(given: ModelSettings): Promise<CheckReport> {
  const trial = { contextSize: CONTEXT_SIZE, parallel: PROMPTS.shortOnes + 1, projector: undefined };
  const settings: ModelSettings = { ...given, ...trial, draft: { kind: "none" } };
  const model = await readFacts(settings.path);
  try {
    return await onFirstPresent(settings, async (spec) => report(spec.target, model, await examine(spec), "failed"));
  } catch (error) {
    if (!(error instanceof UnknownArchitecture)) throw error;
    const { target } = await presentTarget(settings);
    return report(target, model, { fault: error.message, comparisons: [], serve: [] }, "unmapped");
  }
}

async function report(target: Target, model: ModelFacts, findings: CheckFindings, failure: CheckRecord["result"]) {
  const passed = !findings.fault && [...findings.comparisons, ...findings.serve].every((each) => each.passed);
  const result = passed ? "checked" : failure;
  const record = { ...placeOf(target), architecture: model.architecture, result, model: model.path };
  await recordCheck(record);
  return { ...record, passed, ...findings };
}

async function examine(spec: LoadSpec): Promise<CheckFindings> {
  const computed = await computeOnDevice(spec);
  if ("fault" in computed) return { ...computed, comparisons: [], serve: [] };
  const { device, long, shorts, alone, together, crowded } = computed;
  const reference = await computeReference(spec.settings, [long, ...shorts]);
  const ofShorts = (rows: Float32Array[]) => ({
    prompt: "short" as const,
    promptTokens: PROMPTS.short + COMPARED_TOKENS,
    ...agreement(rows.slice(-shorts.length), reference.slice(-shorts.length)),
  });
  const ofLong = (rows: Float32Array[]) => ({
    prompt: "long" as const,
    promptTokens: long.length,
    ...agreement(rows.slice(0, 1), reference.slice(0, 1)),
  });
  const comparisons = [
    ...[ofShorts(alone), ofLong(alone)].map((each) => ({ ...each, parallel: false, crowded: false })),
    ...[ofShorts(together), ofLong(together)].map((each) => ({ ...each, parallel: true, crowded: false })),
    { ...ofShorts(crowded), parallel: false, crowded: true },
  ];
  log.info(`serving ${spec.model.name} on ${device}`);
  const placed = {
    ...spec.settings,
    device: spec.target.deviceNames?.join() ?? spec.target.profile.name,
    runtime: spec.target.runtime.manifest.name,
  };
  return { comparisons, serve: await serveTest(placed, device) };
}

async function computeOnDevice(spec: LoadSpec) {
  await using trial = await Trial.open(spec, spec.settings.parallel * COMPARED_TOKENS);
  const { device, start } = trial.facts;
  log.info(`computing short and long prompts on ${device}`);
  const text = async (length: number, seed: string) =>
    [...start, ...(await trial.tokenize(passage(length, seed)))].slice(0, length);
  const longest = Math.min(PROMPTS.long + COMPARED_TOKENS, spec.model.trainedContext || Infinity);
  try {
    const long = await text(longest, "long");
    const seeds = Array.from({ length: PROMPTS.shortOnes }, (_, index) => `short ${index}`);
    const shorts = await Promise.all(seeds.map((seed) => text(PROMPTS.short + COMPARED_TOKENS, seed)));
    const alone = await oneByOne(trial, [long, ...shorts]);
    const together = await predict(trial, [long, ...shorts]);
    // The long prompt is still in the first slot.
    return { device, long, shorts, alone, together, crowded: await oneByOne(trial, shorts, 1) };
  } catch (error) {
    return { fault: `${device} failed to compute: ${messageOf(error)}` };
  }
}

/** The reference logits, from the built-in runtime's CPU or, if it lacks the architecture, from another runtime's. */
function computeReference(settings: ModelSettings, sequences: number[][]): Promise<Float32Array[]> {
  const plain = { flashAttention: "auto", cacheTypeK: "f16", cacheTypeV: "f16" } as const;
  const cpu = { device: "cpu", runtime: undefined, tensorOverrides: [], microBatchSize: undefined };
  // The limit that catches a hung GPU is far too short for a large model's batch on the CPU.
  return onFirstPresent({ ...settings, ...plain, ...cpu, watchdogSeconds: 3600 }, async (spec) => {
    await using trial = await Trial.open(spec, COMPARED_TOKENS);
    log.info("computing the same prompts on the CPU, for reference");
    return await oneByOne(trial, sequences);
  });
}
