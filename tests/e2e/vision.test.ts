import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import { Random } from "../../src/common/support/random.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";
import { dataUrl, png, swatch } from "../server/api/images.ts";
import { quantizedProjector, tilingProjector } from "../support/edited-models.ts";
import { runEngine, type Server, startServer, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { PEER_KERNELS, startPeer } from "../support/peer.ts";
import { disc } from "../support/pictures.ts";
import { workerOf } from "../support/processes.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

type Part = string | Buffer;

/** Turns that alternate between the user and the assistant. */
function chat(...turns: Part[][]) {
  const partOf = (part: Part) =>
    typeof part === "string" ? { type: "text", text: part } : { type: "image_url", image_url: { url: dataUrl(part) } };
  return turns.map((parts, index) => ({ role: index % 2 ? "assistant" : "user", content: parts.map(partOf) }));
}

async function ask(server: Pick<Server, "json">, messages: object[], more = {}) {
  const request = { messages, max_tokens: 24, temperature: 0, logprobs: true, top_logprobs: 2, ...more };
  const { choices, usage, timings } = await server.json("/v1/chat/completions", request);
  const [{ message, logprobs }] = choices;
  return { text: message.content, steps: stepsOf(logprobs.content), length: usage.prompt_tokens, ...timings };
}

describe("SmolVLM", () => {
  const QUESTION = "What color is the circle?";
  let server: Server;
  beforeAll(async () => {
    const { path, projector = "" } = await realModel("vision", "Q8_0");
    server = await startServer(["-m", path, "--mmproj", await quantizedProjector(projector), "-c", "2048"]);
  });
  afterAll(() => server.stop());

  test("describes a picture, and a text request that comes later does not wait for it", async () => {
    const picture = ask(server, chat([disc("red"), QUESTION]), { max_tokens: 8 });
    await until(async () => (await server.metric("llamacpp:requests_processing")) > 0);
    const text = ask(server, chat(["What is the capital of France?"]), { max_tokens: 8 });
    expect((await Promise.race([picture, text])).text).toContain("Paris");
    expect((await picture).text).toMatch(/red/i);
  });

  test("the same picture through Anthropic's dialect is a cache hit", async () => {
    const source = { type: "base64", media_type: "image/png", data: disc("red").toString("base64") } as const;
    const { content, usage } = await new Anthropic({ baseURL: server.url, apiKey: "none" }).messages.create({
      model: "any",
      max_tokens: 8,
      temperature: 0,
      messages: [
        {
          role: "user",
          content: [
            { type: "image", source },
            { type: "text", text: QUESTION },
          ],
        },
      ],
    });
    expect(content).toMatchObject([{ text: expect.stringMatching(/red/i) }]);
    expect(usage.cache_read_input_tokens).toBeGreaterThan(64);
  });

  test("it is seen in every dialect, and computed once", async () => {
    const [red, greedy] = [disc("red"), { temperature: 0, max_tokens: 8 }];
    const turn = (...content: object[]) => [{ role: "user", content }];
    const input = turn({ type: "input_image", image_url: dataUrl(red) }, { type: "input_text", text: QUESTION });
    const source = { type: "base64", data: red.toString("base64") };
    const messages = turn({ type: "image", source }, { type: "text", text: QUESTION });
    const { text } = await ask(server, chat([red, QUESTION]), greedy);
    const response = await server.json("/v1/responses", { ...greedy, input });
    const message = await server.json("/v1/messages", { ...greedy, messages });
    const answers = [text, response.output[0].content[0].text, message.content[0].text];
    expect(answers).toEqual(Array(3).fill(expect.stringMatching(/\bred\b/i)));
    expect([response.timings.prompt_n, message.timings.prompt_n]).toEqual([1, 1]);
  });

  test("an image that ends after its header is a 400", async () => {
    const response = await server.post("/v1/chat/completions", { messages: chat([png(2, 2), QUESTION]) });
    expect([response.status, await response.text()]).toEqual([400, expect.stringMatching(/decode/)]);
  });

  test("another picture of the same size, through Responses, is no cache hit", async () => {
    const image = { type: "input_image", image_url: dataUrl(disc("blue")), detail: "auto" } as const;
    const { output_text, usage } = await server.openai.responses.create({
      max_output_tokens: 16,
      temperature: 0,
      input: [{ role: "user", content: [image, { type: "input_text", text: QUESTION }] }],
    });
    expect(output_text).toMatch(/blue/i);
    expect(usage?.input_tokens_details.cached_tokens).toBeLessThan(64);
  });
});

test("an image of several tiles agrees with llama-server, beside another", async () => {
  const { path, projector = "" } = await realModel("vision");
  const flags = ["-m", path, "--mmproj", await tilingProjector(projector), "-c", "1024"];
  const [red, blue] = (["red", "blue"] as const).map((colour) => chat([disc(colour, 256, 96), "What is this?"]));
  await using server = await startServer([...flags, ...PEER_KERNELS]);
  await using peer = await startPeer(flags);
  const short = { max_tokens: 4 };
  const [ours, other, theirs] = await Promise.all([
    ask(server, red, short),
    ask(server, blue, short),
    ask(peer, red, short),
  ]);
  expect(ours.length).toBeGreaterThan(3 * 64);
  expect([ours.length, other.length]).toEqual([theirs.length, theirs.length]);
  expectAgreement(ours.steps, theirs.steps);
});

const words = (count: number, seed: string) => randomWords(count, new Random(seed));
const [WIDE, TALL] = [disc("red", 160, 96), disc("green", 64, 208)];
const OPENING = [words(40, "before"), WIDE, words(20, "after")];
const FIRST = chat(OPENING, ["I see."], [TALL, WIDE, words(30, "first")]);
const EDITED = chat(OPENING, ["I see."], [TALL, disc("blue", 160, 96), words(30, "edited")]);

async function flagsFor(shape, projector = `${shape}-projector`) {
  // Rounding to f16 can change which cells sparse attention reads, and in a tiny model each of those counts.
  const exact = ["flash-next", "deepseek4"].includes(shape) ? ["-fa", "off", "-ctk", "f32", "-ctv", "f32"] : [];
  return ["-m", await syntheticModel(shape), "--mmproj", await syntheticModel(projector), "-c", "2048", ...exact];
}

test.each([
  ["mrope", "mrope-projector"],
  ["sliding", "sliding-projector"],
  ["flash-next", "mrope-projector"],
  ["deepseek4", "deepseek4-projector"],
])("%s agrees with llama-server, and with an uncached run after an edited turn", async (shape, projector) => {
  const flags = await flagsFor(shape, projector);
  await using server = await startServer(flags);
  await using peer = await startPeer(flags);
  const [first, theirs] = [await ask(server, FIRST), await ask(peer, FIRST)];
  expect(first.length).toBe(theirs.length);
  expectAgreement(first.steps, theirs.steps);

  const edited = await ask(server, EDITED);
  expect(edited.cache_n).toBeGreaterThan(76);
  expect(edited.text).not.toBe(first.text);
  expectAgreement(edited.steps, (await ask(server, EDITED, { cache_prompt: false })).steps);
  expectAgreement(edited.steps, (await ask(peer, EDITED, { cache_prompt: false })).steps);
});

test("DeepSeek V4 pads each image for its own place in the prompt", async () => {
  const flags = await flagsFor("deepseek4");
  await using server = await startServer(flags);
  await using peer = await startPeer(flags);
  for (const count of [1, 2, 3, 4]) {
    const messages = chat([words(count, "before"), TALL, words(count, "between"), WIDE]);
    const [ours, theirs] = [
      await ask(server, messages, { max_tokens: 2 }),
      await ask(peer, messages, { max_tokens: 2 }),
    ];
    expect(ours.length).toBe(theirs.length);
    expectAgreement(ours.steps, theirs.steps);
  }
});

describe.each(["mrope", "sliding"] as const)("a generated %s model", async (shape) => {
  const model = await syntheticModel(shape);
  const flags = await flagsFor(shape);

  test("agrees with itself in parallel, with a micro-batch smaller than an image, and with a drafter", async () => {
    const prompts = [FIRST, EDITED, chat([TALL, "Well?"]), chat([words(50, "text")])];
    await using alone = await startServer([...flags, "-np", "1"]);
    const expected = await Promise.all(prompts.map((each) => ask(alone, each, { cache_prompt: false })));
    const dense = await syntheticModel("dense");
    for (const more of [
      ["-ub", "8"],
      ["--model-draft", model, "--draft-fixed", "3"],
      ["--model-draft", dense, "--draft-fixed", "3"],
    ]) {
      await using server = await startServer([...flags, ...more]);
      const replies = await Promise.all(prompts.map((each) => ask(server, each)));
      replies.forEach(({ steps, draft_n, draft_n_accepted }, index) => {
        expectAgreement(steps, expected[index].steps);
        // A drafter sees every image causally.
        if (more.includes(model) && shape === "mrope") expect(draft_n_accepted / draft_n).toBeGreaterThan(0.8);
      });
    }
  });

  test("restores a prompt with images from the disk", async () => {
    const { env } = cacheFolder();
    const messages = chat([...OPENING, words(200, "middle"), TALL, words(500, "long")]);
    await using first = await startServer([...flags, "--cache-disk", "256"], { env });
    const computed = await ask(first, messages);
    await first.stop();
    await using second = await startServer([...flags, "--cache-disk", "256"], { env });
    const restored = await ask(second, messages);
    expect(restored.cache_n).toBeGreaterThan(600);
    expectAgreement(restored.steps, computed.steps);
  });

  test("a replacement worker computes the images again", async () => {
    await using server = await startServer(flags);
    const expected = await ask(server, FIRST, { max_tokens: 1000 });
    const reply = ask(server, FIRST, { max_tokens: 1000 });
    await until(async () => (await server.metric("llamacpp:tokens_predicted_total")) > 1000);
    process.kill(workerOf(server), "SIGKILL");
    expectAgreement((await reply).steps, expected.steps);
    expect(await server.metric("engine_worker_restarts_total")).toBe(1);
  });

  test("refuses what is no image, and takes images of any shape", async () => {
    await using server = await startServer(flags);
    const wave = Buffer.from("RIFF\0\0\0\0WAVEfmt ".padEnd(64, "\0"));
    const video = Buffer.from("\0\0\0\x18ftypmp42".padEnd(64, "\0"));
    for (const file of [png(64, 64), wave, video]) {
      const response = await server.post("/v1/chat/completions", { messages: chat([file, "Well?"]), max_tokens: 1 });
      expect(response.status).toBe(400);
      expect(await response.text()).toMatch(/image 1 cannot be decoded|is not a PNG/);
    }
    for (const file of [swatch(255, 0, 0), disc("red", 4, 1), disc("red", 4, 3000), disc("red", 1600, 1200)]) {
      expect((await ask(server, chat([file, "Well?"]), { max_tokens: 1 })).predicted_n).toBe(1);
    }
    expect(await server.metric("engine_worker_restarts_total")).toBe(0);
  });
});

test.each([
  ["hybrid-mtp", async () => ["--spec-type", "draft-mtp"]],
  ["hybrid", async () => ["--dflash", await syntheticModel("dflash")]],
] as const)(
  "%s drafts after images as it would without the cache, and the reply is the same",
  async (shape, drafter) => {
    const flags = [
      "-m",
      await syntheticModel(shape),
      "--mmproj",
      await syntheticModel("mrope-projector"),
      "-c",
      "2048",
    ];
    await using plain = await startServer([...flags, "--spec-type", "none"]);
    await using server = await startServer([...flags, ...(await drafter()), "--draft-fixed", "3"]);
    await ask(server, FIRST);
    const cached = await ask(server, EDITED);
    expect(cached.cache_n).toBeGreaterThan(76);
    expect(cached.draft_n).toBeGreaterThan(0);
    expectAgreement(cached.steps, (await ask(plain, EDITED)).steps);
    const { draft_n, draft_n_accepted } = await ask(server, EDITED, { cache_prompt: false });
    expect(cached).toMatchObject({ draft_n, draft_n_accepted });
  },
);

test.each([
  ["is not a vision projector", async () => [await syntheticModel("dense"), await syntheticModel("dense")]],
  [
    "use the projector made for this model",
    async () => [(await realModel("chat", "Q8_0")).path, await syntheticModel("mrope-projector")],
  ],
])("a projector is refused in one line: %s", async (reason, files) => {
  const [model, projector] = await files();
  const { code, stderr } = await runEngine(["serve", "--port", "0", "-m", model, "--mmproj", projector]);
  expect(stderr.trim().split("\n").at(-1)).toMatch(new RegExp(`^error: .*${reason}`));
  expect(code).toBe(1);
});
