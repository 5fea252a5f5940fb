import { messageOf } from "../../common/support/errors.ts";
import { type CheckRecord, type Place, readRegistry } from "../../server/routing/registry.ts";
import { type CheckFindings, checkDevice } from "../check/check.ts";
import { circumstanceOf } from "../check/comparison.ts";
import { type Finding, judged, type Subject } from "./finding.ts";

/** The second gate: each architecture that is checked on the baseline, or given now, is checked on the candidate. */
export async function architecturesGate(subjects: Subject[], candidate: Place, baseline: Place): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const subject of subjects)
    findings.push({ subject: `${subject.facts.architecture} (${subject.name})`, ...(await given(subject)) });

  const { checks } = await readRegistry();
  const earlier = checks.filter(({ device, result }) => device === baseline.device && result === "checked");
  const others = new Set(earlier.map(({ architecture }) => architecture));
  for (const { facts } of subjects) others.delete(facts.architecture);
  const onCandidate = checks.filter(
    ({ device, runtimeHash }) => device === candidate.device && runtimeHash === candidate.runtimeHash,
  );
  for (const subject of others) {
    const record = onCandidate.find(({ architecture }) => architecture === subject);
    findings.push({ subject, ...recorded(record, baseline) });
  }
  return findings;
}

function recorded(record: CheckRecord | undefined, baseline: Place): Omit<Finding, "subject"> {
  if (!record) return { result: "not measured", detail: `checked on ${baseline.device} only: give a model of it` };
  return judged(record.result === "checked", `${record.result} on ${record.date.slice(0, 10)}`);
}

async function given({ check, baseline }: Subject): Promise<Omit<Finding, "subject">> {
  if ("obstacle" in check) return { result: "not measured", detail: check.obstacle };
  const klDivergence = Math.max(...check.comparisons.map((each) => each.klDivergence));
  const detail = `checked, with a KL divergence of at most ${klDivergence.toFixed(4)}`;
  if (check.passed) return judged(true, detail, { klDivergence });
  // A failure counts against the candidate only if the model passes on the baseline.
  const excuse = await checkDevice(baseline).then(failureOf, messageOf);
  if (excuse) return { result: "not measured", detail: `it passes on neither device: ${excuse}` };
  return { result: "fail", detail: failureOf(check) ?? "" };
}

/** The first thing that a check found wrong. */
export function failureOf({ fault, comparisons, serve }: CheckFindings): string | undefined {
  const [comparison, step] = [comparisons.find(({ passed }) => !passed), serve.find(({ passed }) => !passed)];
  if (!comparison) return fault ?? (step && `${step.name}: ${step.why}`);
  const { prompt, klDivergence, sameTopToken } = comparison;
  const figures = `KL divergence ${klDivergence.toPrecision(2)}, same top token ${Math.round(100 * sameTopToken)}%`;
  return `it departs from the CPU on a ${prompt} prompt ${circumstanceOf(comparison)} (${figures})`;
}
