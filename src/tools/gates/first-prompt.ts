import type { ModelSettings } from "../../common/inference/settings.ts";
import { log } from "../../common/support/log.ts";
import { onFirstPresent } from "../../server/placement/first-present.ts";
import { warmUp } from "../../server/supervisor/warm.ts";
import { passage } from "../check/passage.ts";
import { CONTEXT_SIZE, Served } from "../check/served.ts";
import type { Criteria } from "./criteria.ts";
import { type Finding, judged, measure, type Subject } from "./finding.ts";

const PROMPT_TOKENS = 5400;

/** The fourth gate: once a model has been warmed, a new server's first long prompt waits for no long compile. */
export async function firstPromptGate(subjects: Subject[], { compileSeconds }: Criteria): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const subject of subjects)
    findings.push(await measure(subject.name, subject, () => timeFirstPrompt(subject, compileSeconds)));
  return findings;
}

async function timeFirstPrompt({ name, facts, candidate }: Subject, limit: number) {
  const settings: ModelSettings = { ...candidate, contextSize: CONTEXT_SIZE, parallel: 1, draft: { kind: "none" } };
  log.info(`warming ${name} on ${candidate.device}`);
  const began = performance.now();
  await onFirstPresent(settings, (spec) => warmUp({ ...spec, warmUp: { maxPrompt: PROMPT_TOKENS } }, () => {}));
  const warmSeconds = (performance.now() - began) / 1000;

  await using server = await Served.model(settings, ["--parallel", "1", "--spec-type", "none"]);
  const length = Math.min(PROMPT_TOKENS, (facts.trainedContext || Infinity) - 2);
  async function seconds(seed: string): Promise<number> {
    const prompt = (await server.tokenize(passage(length, seed))).slice(0, length);
    await server.fetch("/slots/0?action=erase", {});
    return (await server.complete(prompt, 1)).timings.prompt_ms / 1000;
  }
  const [firstSeconds, laterSeconds] = [await seconds("first"), await seconds("later")];
  const times = `${firstSeconds.toFixed(1)} s at first and ${laterSeconds.toFixed(1)} s later`;
  const detail = `${length} tokens take ${times}, after ${warmSeconds.toFixed(1)} s of warm-up`;
  return judged(firstSeconds - laterSeconds < limit, detail, { firstSeconds, laterSeconds, warmSeconds });
}
