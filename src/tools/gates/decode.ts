import { basename } from "node:path";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { planMemory } from "../../server/placement/plan-memory.ts";
import { UnknownArchitecture } from "../../server/supervisor/process.ts";
import { passage } from "../check/passage.ts";
import { Served } from "../check/served.ts";
import type { Criteria } from "./criteria.ts";
import { type Finding, judged, measure, onBaseline, type Subject } from "./finding.ts";

const RUNS = 3;
const TOKENS = 64;

/** The first gate: the candidate decodes each showcase model about as fast as the baseline. */
export async function decodeGate(subjects: Subject[], { showcase, decodeTolerance }: Criteria): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const subject of subjects)
    findings.push(await measure(subject.name, subject, () => compare(subject, decodeTolerance)));
  for (const name of showcase.filter((each) => !subjects.some((subject) => isModel(subject, each))))
    findings.push({ subject: name, result: "not measured", detail: "no -m is this showcase model" });
  return findings;
}

async function compare(subject: Subject, tolerance: number) {
  const candidate = await decodeSpeed(subject.candidate);
  const unmapped = await planMemory(subject.baseline).then(
    () => false,
    (error) => error instanceof UnknownArchitecture,
  );
  if (unmapped) return judged(true, `${candidate.toFixed(1)} tokens/s, and the baseline cannot run it`, { candidate });
  const baseline = await onBaseline(decodeSpeed(subject.baseline));
  const ratio = candidate / baseline;
  const detail = `${candidate.toFixed(1)} against ${baseline.toFixed(1)} tokens/s (${ratio.toFixed(2)}×)`;
  return judged(ratio >= 1 - tolerance, detail, { candidate, baseline, ratio });
}

/** The best of a few runs, since the first may compile and any may be disturbed. */
async function decodeSpeed(settings: ModelSettings): Promise<number> {
  await using server = await Served.model(settings, ["--spec-type", "none"]);
  let best = 0;
  for (let run = 0; run < RUNS; run++) {
    best = Math.max(best, (await server.complete(passage(20, "decode"), TOKENS)).timings.predicted_per_second);
  }
  return best;
}

/** Looks for `name` in the model's own name and its file's name, ignoring case and punctuation. */
function isModel({ facts }: Subject, name: string): boolean {
  const plain = (text: string) => text.toLowerCase().replace(/[^a-z0-9.]/g, "");
  return [facts.name, basename(facts.path)].some((each) => plain(each).includes(plain(name)));
}
