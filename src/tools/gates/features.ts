import { Type } from "@sinclair/typebox";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { passage } from "../check/passage.ts";
import { requireAgreement, Served, Steps } from "../check/served.ts";
import { failureOf } from "./architectures.ts";
import { type Finding, judged, measure, onBaseline, type Subject } from "./finding.ts";

const COMPANIONS = ["mtp", "dflash", "mmproj"] as const;

/** The file of each feature, and the index of the model that it goes with. */
export type Companions = Partial<Record<(typeof COMPANIONS)[number], { path: string; model: number }>>;

/** The third gate: `--mtp`, `--dflash`, `--parallel` and `--mmproj` work on the candidate. */
export async function featuresGate(subjects: Subject[], companions: Companions): Promise<Finding[]> {
  const findings: Finding[] = [];
  for (const subject of subjects)
    findings.push(await measure(`--parallel (${subject.name})`, subject, async () => parallel(subject)));
  for (const feature of COMPANIONS) {
    const [flag, companion] = [`--${feature}`, companions[feature]];
    const subject = companion && subjects[companion.model];
    if (!subject) findings.push({ subject: flag, result: "not measured", detail: `give its file with ${flag}` });
    else {
      const { path } = companion;
      const work = () => (feature === "mmproj" ? vision(subject, path) : drafting(subject, [flag, path]));
      findings.push(await measure(`${flag} (${subject.name})`, subject, work));
    }
  }
  return findings;
}

// The check has run sequences side by side already, in bare batches and in a server.
function parallel({ check }: Subject) {
  if ("obstacle" in check) throw new Error(check.obstacle);
  const failure = failureOf({ comparisons: check.comparisons.filter((each) => each.parallel), serve: check.serve });
  return judged(!failure, failure ?? "four sequences at once agree with the CPU, and with themselves alone");
}

async function drafting({ candidate }: Subject, drafter: string[]) {
  async function reply(more: string[]) {
    await using server = await Served.model(candidate, more);
    const { completion_probabilities: steps } = await server.complete(passage(60, "draft"), 48);
    const drafted = await server.metric("engine_drafted_tokens_total");
    return { steps, drafted, accepted: await server.metric("engine_accepted_draft_tokens_total") };
  }
  const { steps, drafted, accepted } = await reply([...drafter, "--draft-fixed", "3"]);
  requireAgreement(steps, (await reply(["--spec-type", "none"])).steps, "replies with and without the drafter");
  const detail = `${accepted} of ${drafted} drafted tokens accepted, and the reply is unchanged`;
  return judged(drafted > 0, detail, { drafted, accepted });
}

const Seen = Type.Object({ choices: Type.Tuple([Type.Object({ logprobs: Type.Object({ content: Steps }) })]) });

async function vision({ candidate, baseline }: Subject, path: string) {
  async function reply(settings: ModelSettings): Promise<Steps> {
    await using server = await Served.model({ ...settings, projector: { path, offload: true } });
    const content = [
      { type: "image_url", image_url: { url: PICTURE } },
      { type: "text", text: "What colours do you see?" },
    ];
    const messages = [{ role: "user", content }];
    const request = { messages, max_tokens: 8, temperature: 0, logprobs: true, top_logprobs: 2 };
    return (await server.json(Seen, "/v1/chat/completions", request)).choices[0].logprobs.content;
  }
  requireAgreement(await reply(candidate), await onBaseline(reply(baseline)), "the two devices' replies to a picture");
  return judged(true, "its reply to a picture agrees with the baseline's");
}

/** 64 pixels square, red on the left and blue on the right. */
const PICTURE =
  "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAEAAAABAAQMAAACQp+OdAAAABlBMVEXcHh4eHtziEUOOAAAAFUlEQVR42mNgAIL/QMAwyhhlkM4AAPTk/wHgcfYIAAAAAElFTkSuQmCC";
