import type { ModelSettings } from "../../common/inference/settings.ts";
import { DoesNotFit, messageOf } from "../../common/support/errors.ts";
import type { ModelFacts } from "../../models/facts.ts";
import type { CheckReport } from "../check/check.ts";

export type GateResult = "pass" | "fail" | "not measured";

/** One thing that a gate looked at. */
export interface Finding {
  subject: string;
  result: GateResult;
  detail: string;
  figures?: Record<string, number>;
}

/** A model of `-m`, placed on each of the two devices. */
export interface Subject {
  name: string;
  facts: ModelFacts;
  candidate: ModelSettings;
  baseline: ModelSettings;
  /** Its check on the candidate or, if that could not be run, why. */
  check: CheckReport | { obstacle: string };
}

/** A gate fails on any failure, and passes only if nothing in it is left unmeasured. */
export function resultOf(findings: Pick<Finding, "result">[]): GateResult {
  if (findings.some(({ result }) => result === "fail")) return "fail";
  return findings.length > 0 && findings.every(({ result }) => result === "pass") ? "pass" : "not measured";
}

export function judged(passed: boolean, detail: string, figures?: Finding["figures"]): Omit<Finding, "subject"> {
  return { result: passed ? "pass" : "fail", detail, figures };
}

/** The baseline could not do its part, which says nothing of the candidate. */
class Unmeasurable extends Error {}

export function onBaseline<T>(work: Promise<T>): Promise<T> {
  return work.catch((error) => {
    throw new Unmeasurable(`on the baseline: ${messageOf(error)}`);
  });
}

/** Measures something of a model on the candidate, unless its check has shown that it cannot compute there. */
export async function measure(
  subject: string,
  { check }: Subject,
  work: () => Promise<Omit<Finding, "subject">>,
): Promise<Finding> {
  if ("obstacle" in check) return { subject, result: "not measured", detail: check.obstacle };
  if (check.fault) return { subject, result: "fail", detail: check.fault };
  try {
    return { subject, ...(await work()) };
  } catch (error) {
    const unmeasured = error instanceof Unmeasurable || error instanceof DoesNotFit;
    return { subject, result: unmeasured ? "not measured" : "fail", detail: messageOf(error) };
  }
}
