import { expect, test } from "bun:test";
import OpenAI from "openai";
import { END, finish, HELLO, say, startApi } from "./double.ts";

test("/completion gives the same text, tokens and probabilities streamed or whole", async () => {
  await using api = await startApi();
  const body = { prompt: [1, 2], n_predict: 9, n_probs: 2, return_tokens: true };
  const whole = await api.json("/completion", body);
  expect(whole).toMatchObject({
    content: "Hi é",
    tokens: [...Buffer.from("Hi é"), END],
    stop: true,
    stop_type: "eos",
    tokens_evaluated: 10,
  });
  const events = await api.events("/completion", body);
  expect(events.map(({ content }) => content).join("")).toBe(whole.content);
  expect(events.flatMap(({ tokens }) => tokens)).toEqual(whole.tokens);
  expect(events.flatMap((event) => event.completion_probabilities)).toEqual(whole.completion_probabilities);
  expect(api.service.requests[0]).toMatchObject({ maxTokens: 9, logprobs: 2 });
});

test("/completion answers a batch with an array, and names the stopping word", async () => {
  await using api = await startApi();
  api.service.script = () => [...say("a"), finish({ reason: "stop_string", stop: "." })];
  const result = { stop_type: "word", stopping_word: "." };
  expect(await api.json("/completion", { prompt: ["a", "b"] })).toMatchObject([
    { index: 0, ...result },
    { index: 1, ...result },
  ]);
});

test("/infill passes the gap and the other files", async () => {
  await using api = await startApi();
  const body = { input_prefix: "a", input_suffix: "z", prompt: "b", input_extra: [{ filename: "f", text: "t" }] };
  expect((await api.translate("/infill", body))?.input).toEqual({
    kind: "infill",
    prefix: "a",
    suffix: "z",
    middle: "b",
    files: [{ name: "f", text: "t" }],
  });
});

test("/tokenize spells pieces, as bytes where one is part of a character, and /detokenize reverses it", async () => {
  await using api = await startApi();
  expect((await api.json("/tokenize", { content: "aé", with_pieces: true })).tokens).toEqual([
    { id: 97, piece: "a" },
    { id: 195, piece: [195] },
    { id: 169, piece: [169] },
  ]);
  const tokens = await api.json("/tokenize", { content: "aé", add_special: true });
  expect(await api.json("/detokenize", tokens)).toEqual({ content: "aé</s>" });
  expect((await api.refusal("/detokenize", { tokens: [1, END + 1] })).param).toBe("tokens[1]");
  expect(api.service.leases.size).toBe(0);
});

test("/apply-template renders the conversation", async () => {
  await using api = await startApi();
  expect(await api.json("/apply-template", HELLO)).toEqual({ prompt: "<user>" });
});

test("/props and /slots describe the loaded model", async () => {
  await using api = await startApi();
  expect(await api.get("/props")).toMatchObject({
    default_generation_settings: { n_ctx: 4096, params: { top_k: 40 } },
    total_slots: 2,
    modalities: { vision: true },
    eos_token: "</s>",
  });
  expect(await api.get("/slots?model=tiny")).toMatchObject([
    { id: 0, is_processing: false },
    { id: 1, is_processing: true },
  ]);
  expect(api.service.acquired).toEqual(["org/tiny", "tiny"]);
});

test("/slots does not load a model", async () => {
  await using api = await startApi();
  await api.service.unload();
  expect([await api.get("/slots"), await api.get("/slots?model=tiny"), api.service.acquired]).toEqual([[], [], []]);
});

test("erasing a slot needs no body and names the slot", async () => {
  await using api = await startApi();
  expect(await api.json("/slots/1?action=erase", undefined)).toEqual({ id_slot: 1, n_erased: 42 });
  expect((await api.refusal("/slots/2?action=erase", {})).param).toBe("id");
  expect((await api.refusal("/slots/0?action=save", {})).param).toBe("action");
});

test("/health is 503 with the reason until the model is ready", async () => {
  await using api = await startApi();
  expect(await api.get("/health")).toEqual({ status: "ok" });
  api.service.state = { status: "loading", detail: "loading tiny", progress: 0.5 };
  const response = await fetch(`${api.url}/health`);
  expect(response.status).toBe(503);
  expect(await response.json()).toMatchObject({ status: "loading", progress: 0.5, error: { message: "loading tiny" } });
});

test("/metrics has llama-server's series", async () => {
  await using api = await startApi();
  api.service.metrics.generatedTokens.inc(3);
  expect(await (await fetch(`${api.url}/metrics`)).text()).toContain("\nllamacpp:tokens_predicted_total 3\n");
});

test("a model is found by a name with a slash or by an alias", async () => {
  await using api = await startApi();
  const { models } = new OpenAI({ baseURL: `${api.url}/v1`, apiKey: "none" });
  for (const id of ["org/tiny", "tiny"]) expect((await models.retrieve(id)).id).toBe("org/tiny");
  expect((await api.get("/v1/models/org/tiny")).id).toBe("org/tiny");
  expect((await api.get("/v1/models/%zz")).error.code).toBe("not_found");
});

test("loading and unloading show in the list", async () => {
  await using api = await startApi();
  for (const [action, value] of [
    ["unload", "unloaded"],
    ["load", "loaded"],
  ]) {
    expect(await api.json(`/models/${action}`, { model: "tiny" })).toEqual({ success: true });
    expect((await api.get("/v1/models")).data).toMatchObject([{ id: "org/tiny", status: { value } }]);
  }
  expect(api.service.leases.size).toBe(0);
});

test("the OpenAPI document has each route's request schema, and the manual names each route", async () => {
  await using api = await startApi();
  const { paths } = await api.get("/openapi.json");
  expect(paths["/v1/messages"].post.requestBody.content["application/json"].schema.required).toEqual(["messages"]);
  const manual = await Bun.file(`${import.meta.dir}/../../../docs/api.md`).text();
  expect(Object.keys(paths).filter((path) => !manual.includes(` ${path}\``))).toEqual([]);
});
