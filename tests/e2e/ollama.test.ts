import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { Ollama } from "ollama";
import { typed } from "../../src/models/gguf/metadata.ts";
import { suggestedModel } from "../../src/models/suggested/list.ts";
import { mockHub } from "../models/hub/mock-hub.ts";
import { edited } from "../support/edited-models.ts";
import { runEngine, type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { disc } from "../support/pictures.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

/** Lays a model out as `ollama pull` does. A layer is a file, or else its text. */
async function store(folder: string, place: string, given: Record<string, string | { path: string }>): Promise<void> {
  mkdirSync(join(folder, "blobs"), { recursive: true });
  const layers = [];
  for (const [kind, content] of Object.entries(given)) {
    const hash = Bun.SHA256.hash(JSON.stringify([place, content]), "hex");
    const blob = join(folder, "blobs", `sha256-${hash}`);
    if (typeof content === "string") await Bun.write(blob, content);
    else symlinkSync(content.path, blob);
    layers.push({ mediaType: `application/vnd.ollama.image.${kind}`, digest: `sha256:${hash}` });
  }
  await Bun.write(join(folder, "manifests/registry.ollama.ai", place), JSON.stringify({ schemaVersion: 2, layers }));
}

const FRANCE = [{ role: "user", content: "What is the capital of France?" }];
const options = { temperature: 0, num_predict: 12 };

describe("plain engine serve, through Ollama's client", () => {
  const hub = mockHub({});
  const env = { ...hub.env, OLLAMA_MODELS: scratchFolder() };
  let server: Server;
  let ollama: Ollama;
  const command = (...args: string[]) => runEngine(args, { env: { ...env, ENGINE_URL: server.url } });
  const loaded = async () => (await ollama.ps()).models.map(({ name }) => name);

  beforeAll(async () => {
    const folder = env.OLLAMA_MODELS;
    const model = await realModel("chat", "Q8_0");
    await store(folder, "library/smol/latest", { model });
    await store(folder, "someone/pirate/v1", {
      model,
      system: "Talk like a pirate.",
      params: '{"temperature":0,"stop":[" is"]}',
    });
    await store(folder, "library/mini/latest", { model: await realModel("embedding") });
    await store(folder, "library/eyes/latest", {
      model: { path: await syntheticModel("mrope") },
      projector: { path: await syntheticModel("mrope-projector") },
    });
    await store(folder, "library/thinker/latest", {
      model: { path: await syntheticModel("dense", { template: "Qwen-QwQ-32B" }) },
    });
    await store(folder, "library/cloud/latest", {});
    server = await startServer(["-c", "2048"], { env });
    ollama = new Ollama({ host: server.url });
  });
  afterAll(() => Promise.all([server.stop(), hub.stop()]));

  test("Ollama's own models are listed and described without being loaded", async () => {
    const { models } = await ollama.list();
    expect(models.map(({ name }) => name)).toEqual([
      "eyes:latest",
      "mini:latest",
      "smol:latest",
      "thinker:latest",
      "someone/pirate:v1",
    ]);
    expect(models[2].details).toMatchObject({ family: "llama", parameter_size: "134.5M", quantization_level: "Q8_0" });
    expect(await ollama.show({ model: "eyes" })).toMatchObject({
      capabilities: expect.arrayContaining(["completion", "tools", "vision"]),
      model_info: { "qwen3vl.context_length": 2048 },
    });
    const listed = (await server.openai.models.list()).data;
    expect(listed[1]).toMatchObject({ id: "mini:latest", context_length: 512, capabilities: ["embedding"] });
    expect(await loaded()).toEqual([]);
    expect(await ollama.show({ model: "absent" }).catch((error) => error.status_code)).toBe(404);
    expect((await ollama.version()).version).toMatch(/^0\.\d+\.\d+$/);
  });

  test("a chat streams what it gives whole, and follows a format and a Modelfile", async () => {
    const whole = await ollama.chat({ model: "smol", messages: FRANCE, options, logprobs: true });
    const pieces = await Array.fromAsync(await ollama.chat({ model: "smol", messages: FRANCE, options, stream: true }));
    expect(whole.message.content).toContain("Paris");
    expect(whole.logprobs.map(({ token }) => token).join("")).toBe(whole.message.content);
    expect(pieces.map(({ message }) => message.content).join("")).toBe(whole.message.content);
    expect(pieces.at(-1)).toMatchObject({
      done: true,
      eval_count: whole.eval_count,
      prompt_eval_count: whole.prompt_eval_count,
    });

    const format = { type: "object", properties: { city: { enum: ["Paris"] } }, required: ["city"] };
    expect(JSON.parse((await ollama.chat({ model: "smol", messages: FRANCE, format })).message.content)).toEqual({
      city: "Paris",
    });
    expect((await server.json("/apply-template", { model: "someone/pirate:v1", messages: FRANCE })).prompt).toContain(
      "like a pirate",
    );
    expect((await ollama.chat({ model: "someone/pirate:v1", messages: FRANCE })).message.content).toBe(
      "The capital of France",
    );
  });

  test("generate takes a raw prompt, and goes on from a context", async () => {
    expect((await ollama.generate({ model: "smol", prompt: "1, 2, 3,", raw: true, options })).response).toStartWith(
      " 4, 5",
    );
    const { context } = await ollama.generate({ model: "smol", prompt: "My dog is called Zorro.", options });
    const next = await ollama.generate({ model: "smol", prompt: "What is my dog called?", context, options });
    expect([next.response, next.context.slice(0, context.length)]).toEqual([expect.stringContaining("Zorro"), context]);
  });

  test("think decides whether there is thinking, and an image is seen", async () => {
    const ask = async (think: boolean) =>
      (await ollama.chat({ model: "thinker", messages: FRANCE, think, options })).message;
    expect([(await ask(true)).thinking?.length > 0, (await ask(false)).thinking]).toEqual([true, undefined]);
    const count = async (images) =>
      (await ollama.generate({ model: "eyes", prompt: "What?", images, options })).prompt_eval_count;
    expect((await count([disc("red", 64)])) - (await count([]))).toBeGreaterThanOrEqual(16);
  });

  test("embeddings are cut to fit unless that is turned off", async () => {
    const input = ["a cat", "dog ".repeat(600)];
    const { embeddings, prompt_eval_count } = await ollama.embed({ model: "mini", input });
    expect([embeddings.length, prompt_eval_count, Math.hypot(...embeddings[1])]).toEqual([2, 516, expect.closeTo(1)]);
    expect(await ollama.embed({ model: "mini", input, truncate: false }).catch(String)).toContain(
      "exceeds the available context",
    );
    const { embedding } = await ollama.embeddings({ model: "mini", prompt: "a cat" });
    expect(embedding[0] / Math.hypot(...embedding)).toBeCloseTo(embeddings[0][0], 3);
  });

  test("keep_alive, engine ps and engine stop load and unload", async () => {
    expect((await command("stop")).code).toBe(0);
    expect((await ollama.generate({ model: "eyes", keep_alive: "1h30m" })).done_reason).toBe("load");
    const [{ expires_at }] = (await ollama.ps()).models;
    expect((new Date(expires_at).getTime() - Date.now()) / 3_600_000).toBeCloseTo(1.5, 1);
    expect((await command("ps")).stdout).toMatch(/^NAME.*\neyes:latest +loaded +CPU .* 2048 +in \d+ s\n$/);
    expect((await ollama.chat({ model: "eyes", messages: [], keep_alive: 0 })).done_reason).toBe("unload");
    await ollama.chat({ model: "thinker", messages: FRANCE, options, keep_alive: 0 });
    await until(async () => (await loaded()).length === 0);

    await ollama.generate({ model: "eyes", keep_alive: -1 });
    expect(await command("stop", "eye")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("there is no model eye"),
    });
    expect([await loaded(), (await command("stop", "eyes")).code, await loaded()]).toEqual([["eyes:latest"], 0, []]);
    expect(await ollama.generate({ model: "eyes", keep_alive: "soon" }).catch(String)).toContain("keep_alive must be");
  });

  test("keep_alive belongs to its own request", async () => {
    const expiry = async () => new Date((await ollama.ps()).models[0].expires_at).getFullYear();
    await command("stop");
    await ollama.generate({ model: "thinker", keep_alive: 0 });
    await ollama.chat({ model: "thinker", messages: FRANCE, keep_alive: 0, format: "yaml" }).catch(() => {});
    await ollama.generate({ model: "thinker" });
    expect(await expiry()).toBe(2300);

    // The second request comes while the model is leaving.
    await ollama.chat({ model: "thinker", messages: FRANCE, options, keep_alive: 0 });
    await ollama.chat({ model: "thinker", messages: FRANCE, options, keep_alive: 2 });
    await ollama.embed({ model: "mini", input: "a cat", keep_alive: 1 });
    await until(async () => (await loaded()).length === 0);
  });

  test("what is pulled, by a client or a command, is offered under its repository's name", async () => {
    const file = await Bun.file(await syntheticModel("dense")).bytes();
    hub.repositories["org/tiny"] = {
      "tiny-Q8_0.gguf": file,
      "tiny-Q4_0.gguf": Buffer.concat([file, Buffer.alloc(32)]),
    };
    const reports = await Array.fromAsync(await ollama.pull({ model: "hf.co/org/tiny:Q8_0", stream: true }));
    expect(reports.slice(-2)).toMatchObject([{ completed: file.length, total: file.length }, { status: "success" }]);
    for (const model of ["org/tiny", "hf.co/org/tiny:q8_0"])
      expect((await ollama.chat({ model, messages: FRANCE, options })).eval_count).toBe(12);

    await command("pull", "org/tiny:Q4_0");
    await until(async () => (await ollama.list()).models.some(({ name }) => name === "org/tiny:Q4_0"));
    expect((await ollama.pull({ model: "smol" })).status).toBe("success");
    expect(await ollama.pull({ model: "llama3.2" }).catch(String)).toContain("hf.co/OWNER/NAME");
    expect((await command("run", "tiny", "Hi", "-n", "3")).code).toBe(0);
  });

  test("engine run takes a name, with what its Modelfile says", async () => {
    expect((await command("run", "someone/pirate:v1", FRANCE[0].content)).stdout).toBe("The capital of France\n");
    expect(await command("run", "smol:lates", "Hi")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("smol:latest"),
    });
  });
});

test("of the files that Ollama has converted, one is repaired and one is marked", async () => {
  const env = { OLLAMA_MODELS: scratchFolder(), HF_HUB_CACHE: scratchFolder() };
  const dense = await syntheticModel("dense");
  const bare = await edited(dense, "no-template", (metadata, tensors) => {
    metadata.delete("tokenizer.chat_template");
    return tensors;
  });
  const own = await edited(dense, "gptoss", (metadata, tensors) => {
    metadata.set("general.architecture", typed.string("gptoss"));
    return tensors;
  });
  await store(env.OLLAMA_MODELS, "library/old/latest", {
    model: { path: bare },
    template: "[INST] {{ .Prompt }} [/INST]",
  });
  await store(env.OLLAMA_MODELS, "library/gpt-oss/latest", { model: { path: own } });
  await using server = await startServer(["-c", "512"], { env });

  const { prompt } = await server.json("/apply-template", { model: "old", messages: FRANCE });
  expect(prompt).toEndWith(`[INST] ${FRANCE[0].content} [/INST]`);
  const reply = await server.openai.chat.completions.create({ model: "old", messages: FRANCE, max_tokens: 2 });
  expect(reply.usage.completion_tokens).toBe(2);
  expect((await server.openai.models.retrieve("gpt-oss")).status).toEqual({
    value: "unavailable",
    reason: expect.stringContaining("only Ollama reads"),
  });
  const refused = await server.post("/api/chat", { model: "gpt-oss", messages: FRANCE });
  expect([refused.status, (await refused.json()).error]).toEqual([400, expect.stringContaining("only Ollama reads")]);
  expect((await server.openai.models.retrieve("old")).status.value).toBe("loaded");

  const command = (...args: string[]) => runEngine(args, { env: { ...env, ENGINE_URL: server.url } });
  expect(JSON.parse((await command("ps", "--json")).stdout).map(({ id }) => id)).toEqual(["old:latest"]);
  expect(await command("route", "gpt-oss")).toMatchObject({ code: 1, stderr: expect.stringContaining("only Ollama") });
});

test("a marked model does not keep the suggested model of the same name from being pulled and served", async () => {
  const dense = await syntheticModel("dense");
  const name = "qwen3.5:4b";
  const [repository, quantization] = suggestedModel(name).repository.split(":");
  const hub = mockHub({ [repository]: { [`model-${quantization}.gguf`]: await Bun.file(dense).bytes() } });
  await using _ = { [Symbol.asyncDispose]: async () => hub.stop() };
  const env = { ...hub.env, OLLAMA_MODELS: scratchFolder() };
  await store(env.OLLAMA_MODELS, "library/qwen3.5/4b", { model: "no model" });
  await using server = await startServer(["-c", "512"], { env });
  expect((await server.openai.models.retrieve(name)).status.value).toBe("unavailable");
  await new Ollama({ host: server.url }).pull({ model: name });
  expect(await server.openai.models.retrieve(name)).toMatchObject({ id: repository, status: { value: "unloaded" } });
});
