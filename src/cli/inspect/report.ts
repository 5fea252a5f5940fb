import type { ModelSettings } from "../../common/inference/settings.ts";
import { messageOf } from "../../common/support/errors.ts";
import { factsOf, type ModelFacts } from "../../models/facts.ts";
import type { Need } from "../../models/fit.ts";
import { type Gguf, readGguf } from "../../models/gguf/read.ts";
import { isHadamardRotated } from "../../models/hadamard/stamp.ts";
import { planMemory } from "../../server/placement/plan-memory.ts";
import { type RouteStatus, surveyDevices } from "../../server/placement/survey.ts";

/** Whether a model runs under one value of `--device`: in how much memory, or why not. */
export type Placement = { device: string } & (
  | { runs: true; contextSize: number; memory: Need[] }
  | { runs: false; reason: string }
);

/** The output of `engine inspect --json`. */
export interface Inspection
  extends Omit<ModelFacts, "tensorTypes" | "hadamardStamp" | "geometryKey" | "sampling" | "tokenizer"> {
  types: { type: string; tensors: number; bytes: number }[];
  hadamardStamp: NonNullable<ModelFacts["hadamardStamp"]> | null;
  devices: Placement[];
}

/** Reads a model's header, and asks each device what it would take to load it. */
export async function inspectModel(given: ModelSettings): Promise<Inspection> {
  const gguf = await readGguf(given.path);
  const { tensorTypes, hadamardStamp = null, geometryKey, sampling, tokenizer, ...facts } = factsOf(gguf);
  const isEncoder = gguf.metadata.boolean(`${facts.architecture}.attention.causal`) === false;
  const settings: ModelSettings = isEncoder && given.task === "generate" ? { ...given, task: "embed" } : given;
  const devices = await Promise.all((await surveyDevices()).map((route) => place(gguf, settings, route)));
  return { ...facts, types: typesBySize(gguf), hadamardStamp, devices };
}

function typesBySize({ tensors }: Gguf): Inspection["types"] {
  return [...Map.groupBy(tensors, ({ type }) => type)]
    .map(([type, group]) => ({ type, tensors: group.length, bytes: group.reduce((sum, { bytes }) => sum + bytes, 0) }))
    .sort((a, b) => b.bytes - a.bytes);
}

async function place(gguf: Gguf, settings: ModelSettings, { name: device, ...route }: RouteStatus): Promise<Placement> {
  if (route.devices.length === 0) return { device, runs: false, reason: route.absent ?? "there is no such device" };
  try {
    // This call throws for a stamp that no runtime could support. An added runtime would not notice such a stamp.
    isHadamardRotated(gguf);
    const { contextSize, needs } = await planMemory({ ...settings, device });
    return { device, runs: true, contextSize, memory: needs };
  } catch (error) {
    return { device, runs: false, reason: messageOf(error) };
  }
}
