import { Type } from "@sinclair/typebox";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { selfCommand } from "../../common/support/self.ts";
import { passage } from "../check/passage.ts";
import { serveTest } from "../check/serve-test.ts";
import { modelArguments, requireAgreement, Served, type Steps } from "../check/served.ts";
import { failureOf } from "./architectures.ts";
import { type Finding, judged, measure, onBaseline, type Subject } from "./finding.ts";

/** Leaves the Vulkan loader no driver, even in a runtime that has Vulkan linked in. */
const WITHOUT_VULKAN = { VK_DRIVER_FILES: "/dev/null", VK_ICD_FILENAMES: "/dev/null", VK_ADD_DRIVER_FILES: "" };

/** The exit code of `--print-backend` that tells Lemonade's `onebit` recipe to run `serve` itself. */
const RUN_SERVE_ITSELF = 5;

const LemonadeReply = Type.Object({
  timings: Type.Object({ prompt_n: Type.Number(), predicted_n: Type.Number(), predicted_per_second: Type.Number() }),
  usage: Type.Object({ prompt_tokens_details: Type.Object({ cached_tokens: Type.Number() }) }),
});

/** The fifth gate: the candidate serves by itself, with Vulkan left out unless it is Vulkan. `device` is its ggml name. */
export async function launchesGate(subject: Subject, device: string): Promise<Finding[]> {
  const { candidate, baseline } = subject;
  const env = /^vulkan/i.test(device) ? {} : WITHOUT_VULKAN;
  return [
    await measure("serve test", subject, async () => {
      const serve = await serveTest(candidate, device, env);
      const failure = failureOf({ comparisons: [], serve });
      return judged(!failure, failure ?? `all ${serve.length} steps pass`);
    }),
    await measure("smoke test", subject, async () => {
      requireAgreement(await smoke(candidate, env), await onBaseline(smoke(baseline)), "the two devices' replies");
      return judged(true, "a greedy reply agrees with the baseline's");
    }),
    await measure("Lemonade launch", subject, async () => {
      await lemonade({ ...candidate, device }, env);
      return judged(true, `both recipes launch on ${device}`);
    }),
  ];
}

async function smoke(settings: ModelSettings, env?: Record<string, string>): Promise<Steps> {
  await using server = await Served.model(settings, [], env);
  return (await server.complete(passage(40, "smoke"), 16)).completion_probabilities;
}

async function lemonade(settings: ModelSettings, env: Record<string, string>): Promise<void> {
  const model = modelArguments(settings);
  const question = selfCommand("serve", ...model, "--alias", "gates", "--print-backend");
  const code = await Bun.spawn(question, { env: { ...process.env, ...env }, stdio: ["ignore", "ignore", "ignore"] })
    .exited;
  if (code !== RUN_SERVE_ITSELF) throw new Error(`--print-backend exited with ${code}`);

  await using server = await Served.start([...model, "--jinja", "--metrics", "--parallel", "1"], env);
  const messages = [{ role: "user", content: "Hello" }];
  const request = { model: "any", messages, max_tokens: 8, max_completion_tokens: 8 };
  await server.json(LemonadeReply, "/v1/chat/completions", request);
  if (!((await server.metric("llamacpp:tokens_predicted_total")) > 0)) throw new Error("/metrics counts no tokens");
}
