import type { ModelSettings } from "../../common/inference/settings.ts";
import type { LoadPlan } from "../../common/protocol/load.ts";
import { messageOf } from "../../common/support/errors.ts";
import { factsOf, type ModelFacts } from "../../models/facts.ts";
import type { Need } from "../../models/fit.ts";
import { type Gguf, readGguf } from "../../models/gguf/read.ts";
import { isHadamardRotated } from "../../models/hadamard/stamp.ts";
import { planModel } from "../../server/placement/plan-memory.ts";
import { type RouteStatus, surveyDevices } from "../../server/placement/survey.ts";
import { measureExpertReads } from "./disk-speed.ts";
import { type ExpertReads, expertReadsOf } from "./expert-reads.ts";

/** Whether a model runs under one value of `--device`: in how much memory, or why not. */
export type Placement = { device: string } & (
  | { runs: true; contextSize: number; memory: Need[]; expertCache?: ExpertReads }
  | { runs: false; reason: string }
);

type Outcome = { device: string } & ({ plan: LoadPlan } | { reason: string });

/** The output of `engine inspect --json`. */
export interface Inspection
  extends Omit<ModelFacts, "tensorTypes" | "hadamardStamp" | "geometryKey" | "sampling" | "tokenizer"> {
  types: { type: string; tensors: number; bytes: number }[];
  hadamardStamp: NonNullable<ModelFacts["hadamardStamp"]> | null;
  devices: Placement[];
}

/** Reads a model's header, and asks each device what it would take to load it. An outline is a header without its weights. */
export async function inspectModel(given: ModelSettings, isOutline = false): Promise<Inspection> {
  const gguf = await readGguf(given.path);
  const { tensorTypes, hadamardStamp = null, geometryKey, sampling, tokenizer, ...facts } = factsOf(gguf);
  const isEncoder = gguf.metadata.boolean(`${facts.architecture}.attention.causal`) === false;
  const settings: ModelSettings = isEncoder && given.task === "generate" ? { ...given, task: "embed" } : given;
  const outcomes = await Promise.all((await surveyDevices()).map((route) => planOn(gguf, settings, route)));
  // The disk is timed once, and only after the workers that made the plans have ended.
  const readsDisk = !isOutline && outcomes.some((outcome) => "plan" in outcome && outcome.plan.expertCache);
  const diskSpeed = readsDisk ? await measureExpertReads(gguf).catch(() => undefined) : undefined;
  const devices = outcomes.map((outcome) => placementOf(gguf, outcome, diskSpeed));
  return { ...facts, types: typesBySize(gguf), hadamardStamp, devices };
}

function typesBySize({ tensors }: Gguf): Inspection["types"] {
  return [...Map.groupBy(tensors, ({ type }) => type)]
    .map(([type, group]) => ({ type, tensors: group.length, bytes: group.reduce((sum, { bytes }) => sum + bytes, 0) }))
    .sort((a, b) => b.bytes - a.bytes);
}

function placementOf(gguf: Gguf, outcome: Outcome, diskSpeed?: number): Placement {
  if (!("plan" in outcome)) return { device: outcome.device, runs: false, reason: outcome.reason };
  const { device, plan } = outcome;
  const expertCache = expertReadsOf(gguf, plan, diskSpeed);
  return { device, runs: true, contextSize: plan.settings.contextSize, memory: plan.memory.needs, expertCache };
}

async function planOn(gguf: Gguf, settings: ModelSettings, { name: device, ...route }: RouteStatus): Promise<Outcome> {
  if (route.devices.length === 0) return { device, reason: route.absent ?? "there is no such device" };
  try {
    // This call throws for a stamp that no runtime could support. An added runtime would not notice such a stamp.
    isHadamardRotated(gguf);
    return { device, plan: await planModel({ ...settings, device }) };
  } catch (error) {
    return { device, reason: messageOf(error) };
  }
}
