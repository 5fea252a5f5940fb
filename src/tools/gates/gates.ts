import type { ModelSettings } from "../../common/inference/settings.ts";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import type { ModelFacts } from "../../models/facts.ts";
import { type Place, placeOf, recordGates } from "../../server/routing/registry.ts";
import { checkDevice } from "../check/check.ts";
import { presentTarget } from "../check/present.ts";
import { architecturesGate } from "./architectures.ts";
import type { Criteria } from "./criteria.ts";
import { decodeGate } from "./decode.ts";
import { type Companions, featuresGate } from "./features.ts";
import { type Finding, type GateResult, resultOf, type Subject } from "./finding.ts";
import { firstPromptGate } from "./first-prompt.ts";
import { launchesGate } from "./launches.ts";

interface Model {
  name: string;
  facts: ModelFacts;
  settings: ModelSettings;
}

export interface GatesRequest {
  candidate: string;
  baseline: string;
  /** The `runtime` of their settings is the candidate's. */
  models: [Model, ...Model[]];
  companions: Companions;
  criteria: Criteria;
}

/** The output of `engine gates --json`. */
export interface GatesReport {
  candidate: Place;
  baseline: Place;
  passed: boolean;
  criteria: Criteria;
  gates: { gate: number; name: string; result: GateResult; findings: Finding[] }[];
}

/** Measures the five gates, and records the result for `auto` if it is a pass or a failure. */
export async function runGates(request: GatesRequest): Promise<GatesReport> {
  const { models, companions, criteria } = request;
  const { settings } = models[0];
  const found = await presentTarget({ ...settings, device: request.candidate });
  const candidate = placeOf(found.target);
  const baseline = placeOf((await presentTarget({ ...settings, device: request.baseline, runtime: undefined })).target);
  if (candidate.device === baseline.device)
    throw new UsageError(`--candidate and --baseline are both ${candidate.device}`);

  const subjects: Subject[] = [];
  for (const model of models) subjects.push(await subjectOf(model, request, candidate));

  const measurements: Record<string, () => Promise<Finding[]>> = {
    "decode speed": () => decodeGate(subjects, criteria),
    architectures: () => architecturesGate(subjects, candidate, baseline),
    features: () => featuresGate(subjects, companions),
    "first prompt": () => firstPromptGate(subjects, criteria),
    launches: async () => (subjects[0] ? launchesGate(subjects[0], found.deviceName) : []),
  };
  const gates: GatesReport["gates"] = [];
  for (const [name, measure] of Object.entries(measurements)) {
    log.info(`gate ${gates.length + 1}: ${name}`);
    const findings = await measure();
    gates.push({ gate: gates.length + 1, name, result: resultOf(findings), findings });
  }

  const result = resultOf(gates);
  // A run that left something unmeasured must not replace the record of a complete one.
  if (result !== "not measured") await recordGates({ candidate, baseline, passed: result === "pass" });
  return { candidate, baseline, passed: result === "pass", criteria, gates };
}

async function subjectOf({ name, facts, settings }: Model, request: GatesRequest, place: Place): Promise<Subject> {
  const candidate = { ...settings, projector: undefined, device: request.candidate, runtime: place.runtime };
  const baseline = { ...candidate, device: request.baseline, runtime: undefined };
  const check = await checkDevice(candidate).catch((error) => {
    if (!(error instanceof UserError)) throw error;
    return { obstacle: messageOf(error) };
  });
  return { name, facts, candidate, baseline, check };
}
