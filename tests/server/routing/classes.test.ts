import { describe, expect, test } from "bun:test";
import { openLaya, QUESTION } from "../../../src/server/placement/laya.ts";
import { classify } from "../../../src/server/routing/classes.ts";
import { startPeer } from "../../support/peer.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

describe("rules", () => {
  test.each([
    ["code", "Why does this fail?\n```js\nlet a\n```"],
    ["code", "def parse(line):\n    return line"],
    ["code", "Write a Python function that sorts a list"],
    ["prose", "Write a short story about a lighthouse"],
    ["prose", "I have been thinking about moving to the coast. ".repeat(5)],
    ["short", "What is the capital of France?"],
    ["long_doc", "a".repeat(1024)],
    ["long_doc", "é".repeat(512)],
    ["prose", "a".repeat(1023)],
  ])("give %s", async (requestClass, text) => {
    expect(await classify(text)).toMatchObject({ requestClass });
  });
});

describe("a Laya model", () => {
  test("chooses as llama-server's /v1/systemone does, and as surely", async () => {
    const path = await syntheticModel("laya");
    const criteria = Object.fromEntries(QUESTION.options.map(({ key, description }) => [key, description]));
    const questions = { kind: { type: QUESTION.type, instructions: QUESTION.instructions, criteria } };
    await using peer = await startPeer(["-m", path, "-c", "2048", "-b", "2048", "-ub", "2048"]);
    const laya = await openLaya(path);
    try {
      for (const state of ["fix my code", "What is 2 + 2?", "Tell me about rivers. ".repeat(40), "naïve\n✓"]) {
        const { choice, confidence } = (await peer.json("/v1/systemone", { state, questions })).answers.kind;
        const ours = await laya.classify(state);
        expect(ours.requestClass).toBe(choice);
        expect(ours.confidence).toBeCloseTo(confidence, 3);
      }
    } finally {
      await laya.stop();
    }
  });

  test("another kind of model is refused", async () => {
    await expect(openLaya(await syntheticModel("dense"))).rejects.toThrow("is not a Laya decision model");
  });
});
