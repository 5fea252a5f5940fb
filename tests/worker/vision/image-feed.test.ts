import { afterAll, expect, test } from "bun:test";
import { DEFAULT_SAMPLING, type Prompt } from "../../../src/common/inference/generation.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { DEFAULT_SETTINGS } from "../../../src/common/inference/settings.ts";
import { openModel } from "../../../src/server/placement/open.ts";
import { disc } from "../../support/pictures.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

const metrics = new Metrics();
const projector = { path: await syntheticModel("mrope-projector"), offload: false };
const path = await syntheticModel("mrope");
const model = await openModel(
  { ...DEFAULT_SETTINGS, path, projector, device: "cpu", threads: 1, contextSize: 2048, cacheDisk: 0 },
  { metrics },
);
afterAll(() => model.stop());

function promptWith(bytes: Uint8Array): Promise<Prompt> {
  return model.tokenize(
    [
      { kind: "image", bytes },
      { kind: "text", text: "Well?", special: false },
    ],
    true,
  );
}

/** The prompt with another file behind its cells. */
function swapped(prompt: Prompt, bytes: Uint8Array): Prompt {
  return { ...prompt, images: prompt.images.map((span) => ({ ...span, bytes })) };
}

async function generate(prompt: Prompt, signal = new AbortController().signal): Promise<number[]> {
  const sampling = { ...DEFAULT_SAMPLING, temperature: 0 };
  const run = await model.generate({ prompt, sampling, maxTokens: 12, cachePrompt: true }, signal);
  return (await Array.fromAsync(run)).flat().map(({ token }) => token);
}

const BROKEN = disc("red").subarray(0, 10);

test.each([
  ["cannot be decoded", BROKEN],
  ["has other cells than were planned", disc("red", 256)],
])("a tile that %s fails its request alone, and leaves nothing in the cache", async (_, bytes) => {
  const [good, other] = [await promptWith(disc("red")), await promptWith(disc("blue"))];
  const expected = await generate(good);
  await model.eraseCache();
  const [failed, beside] = await Promise.allSettled([generate(swapped(good, bytes)), generate(other)]);
  expect(failed).toMatchObject({ reason: { failure: "internal", message: expect.stringContaining("an image") } });
  expect(beside.status).toBe("fulfilled");
  expect(await generate(good)).toEqual(expected);
  expect((await metrics.workerRestarts.get()).values[0].value).toBe(0);
});

test("a tile that the cache covers is not decoded or encoded again", async () => {
  const prompt = await promptWith(disc("green"));
  const expected = await generate(prompt);
  expect(await generate(swapped(prompt, BROKEN))).toEqual(expected);
});

test("a request that is cancelled while its tile is encoded does not upset the next", async () => {
  const prompt = await promptWith(disc("green", 1024));
  await expect(generate(prompt, AbortSignal.timeout(5))).rejects.toThrow();
  expect(await generate(prompt)).toHaveLength(12);
});
