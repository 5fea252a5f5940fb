import { test } from "bun:test";
import { startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const SHARED = Array.from({ length: 350 }, (_, index) => Bun.hash(`${index}`).toString(36))
  .join(" ")
  .slice(0, 4200);

/** Replies to 12 prompts that decode together over a long shared prefix. The CPU is put on the path that Vulkan takes. */
async function replies(env: Record<string, string>) {
  const flags = ["-m", await syntheticModel("dense"), "--device", "cpu", "-np", "12", "--spec-type", "none"];
  await using server = await startServer(flags, { env: { LLAMA_KV_ROWS_DISABLE: "1", ...env } });
  const prompts = Array.from({ length: 12 }, (_, index) => `${SHARED} and the ending number ${index}`);
  const reply = (prompt: string) => server.json("/completion", { prompt, n_predict: 12, temperature: 0, n_probs: 2 });
  return (await Promise.all(prompts.map(reply))).map((each) => stepsOf(each.completion_probabilities));
}

test("folding grouped query heads into rows leaves attention as it was", async () => {
  const [folded, plain] = [await replies({ LLAMA_GQA_FOLD: "1" }), await replies({})];
  for (const [index, steps] of folded.entries()) expectAgreement(steps, plain[index], 0.1);
});
