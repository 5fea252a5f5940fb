import { afterAll, describe, expect, test } from "bun:test";
import { MiB } from "../../../src/common/support/units.ts";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { HELLO, startApi } from "./double.ts";
import { bmp, dataUrl, gif, jpeg, png } from "./images.ts";

const CHAT = "/v1/chat/completions";
const api = await startApi();
afterAll(api.stop);

const send = (body: BodyInit, headers?: HeadersInit) => fetch(api.url + CHAT, { method: "POST", body, headers });
const withImage = (url: string) => ({
  messages: [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }],
});

/** How each limit's row in docs/limits.md begins. */
const ROWS: Record<keyof typeof LIMITS, string> = {
  bodyBytes: "Request body",
  nesting: "Nesting",
  jsonValues: "Values in the body",
  charactersPerContextToken: "A prompt or a text to embed",
  textCharacters: "Text for `/tokenize`",
  choices: "`n` times",
  topLogprobs: "`top_logprobs`",
  stopStrings: "Stop strings",
  stopCharacters: "One stop string",
  biasedTexts: "Texts in `logit_bias`",
  tools: "Tools",
  grammarCharacters: "Grammar",
  schemaCharacters: "A JSON schema",
  imagePixels: "One image",
  audioMinutes: "A recording",
  embeddingInputs: "Inputs to embed",
  unreadBytes: "Stream left unread",
  storedIds: "Stored responses",
  storedBytes: "Size of that store",
};

describe("limits", () => {
  test("the manual states every limit, and no other", async () => {
    const manual = await Bun.file(`${import.meta.dir}/../../../docs/limits.md`).text();
    const stated = [...manual.matchAll(/^\| ([^|]+)\| ([\d,]+)( MiB)?/gm)].map(([, what, digits, unit]) => [
      Object.entries(ROWS).find(([, start]) => what.startsWith(start))?.[0] ?? what,
      Number(digits.replaceAll(",", "")) * (unit ? MiB : 1),
    ]);
    expect(stated.toSorted()).toEqual(Object.entries(LIMITS).toSorted());
  });

  test.each([
    ["n", { n: LIMITS.choices + 1 }],
    ["top_logprobs", { logprobs: true, top_logprobs: LIMITS.topLogprobs + 1 }],
    ["stop", { stop: Array(LIMITS.stopStrings + 1).fill("a") }],
    ["stop[0]", { stop: ["a".repeat(LIMITS.stopCharacters + 1)] }],
    ["grammar", { grammar: "a".repeat(LIMITS.grammarCharacters + 1) }],
    ["response_format", { json_schema: { description: "a".repeat(LIMITS.schemaCharacters) } }],
    ["tools", { tools: Array(LIMITS.tools + 1).fill({ function: { name: "f" } }) }],
    ["tools", { tools: [{ function: { name: "f", description: "a".repeat(LIMITS.schemaCharacters) } }] }],
  ])("past its limit, %s is named in a 400", async (field, fields) => {
    expect((await api.refusal(CHAT, { ...HELLO, ...fields })).param).toBe(field);
  });

  test("a batch counts towards the limit on choices", async () => {
    expect((await api.refusal("/v1/completions", { prompt: ["a", "b"], n: LIMITS.choices })).param).toBe("n");
  });

  test("text to tokenize is bounded", async () => {
    expect((await api.refusal("/tokenize", { content: "a".repeat(LIMITS.textCharacters + 1) })).param).toBe("content");
  });

  test("an oversized body is a 413 in JSON, whether or not it states its length", async () => {
    const body = new Uint8Array(LIMITS.bodyBytes + 1).fill(32);
    for (const response of [
      await send(body),
      await send(new Response(body).body?.pipeThrough(new TransformStream()) ?? ""),
    ]) {
      expect([response.status, (await response.json()).error.code]).toEqual([413, "request_too_large"]);
    }
  });

  test("nesting and the count of values are bounded, but brackets in text are not", async () => {
    const deep = "[".repeat(LIMITS.nesting + 1);
    expect((await (await send(deep)).json()).error.message).toContain("nested");
    expect((await send(JSON.stringify(Array(LIMITS.jsonValues + 1).fill(0)))).status).toBe(413);
    expect((await send(JSON.stringify({ messages: [{ role: "user", content: `\\"${deep}` }] }))).status).toBe(200);
  });

  test.each([png, jpeg, gif, bmp])("an image's pixels are read from its header (%#)", async (file) => {
    expect((await api.post(CHAT, withImage(dataUrl(file(8000, 8000))))).status).toBe(200);
    expect((await api.refusal(CHAT, withImage(dataUrl(file(8001, 8000))))).message).toContain("8001x8000");
  });

  test("an image must be in the request itself, in every dialect", async () => {
    for (const url of [`${api.url}/health`, `file://${import.meta.path}`]) {
      const errors = [
        await api.refusal(CHAT, withImage(url)),
        await api.refusal("/v1/responses", {
          input: [{ role: "user", content: [{ type: "input_image", image_url: url }] }],
        }),
        await api.refusal("/v1/messages", {
          messages: [{ role: "user", content: [{ type: "image", source: { type: "url", url } }] }],
        }),
      ];
      for (const { message } of errors) expect(message).toContain("fetches no URL");
    }
    expect((await api.refusal(CHAT, withImage(dataUrl(Buffer.alloc(99))))).message).toContain("not a PNG");
  });
});

describe("requests as people make them", () => {
  test("curl's default content type and a byte order mark work", async () => {
    const response = await send(`\ufeff${JSON.stringify(HELLO)}`, {
      "content-type": "application/x-www-form-urlencoded",
    });
    expect(response.status).toBe(200);
  });

  test("explicit nulls and unknown fields read as the clean request does", async () => {
    const nulls = {
      stop: null,
      n: null,
      tools: null,
      mirostat: null,
      stream_options: { include_usage: null },
      user: "a",
      novel: [1],
    };
    expect(await api.translate(CHAT, { ...HELLO, ...nulls })).toEqual(await api.translate(CHAT, HELLO));
  });

  test("a null inside a tool's schema is kept", async () => {
    const parameters = { properties: { name: { default: null } }, description: null };
    const request = await api.translate(CHAT, { ...HELLO, tools: [{ function: { name: "f", parameters } }] });
    expect(request?.input).toMatchObject({ tools: [{ parameters }] });
  });

  test("an unimplemented sampler passes only at its neutral value", async () => {
    for (const [field, neutral, active] of [
      ["adaptive_target", -1, 0.5],
      ["tfs_z", 1, 0.9],
      ["best_of", 1, 2],
    ] as const) {
      expect((await api.post(CHAT, { ...HELLO, [field]: neutral })).status).toBe(200);
      expect((await api.refusal(CHAT, { ...HELLO, [field]: active })).param).toBe(field);
    }
  });

  test.each([
    [{}, "messages is required"],
    [[], "the request body must be a JSON object"],
    [
      { messages: [{ role: "robot" }] },
      'messages[0].role must be "system", "developer", "user", "assistant" or "tool"',
    ],
    [{ messages: [{ role: "user", content: 1 }] }, "messages[0].content must be a string or an array"],
    [
      { messages: [{ role: "user", content: [{ type: "picture" }] }] },
      'messages[0].content[0].type must be "text", "refusal", "image_url", "file", "input_audio", "audio_url", "input_video" or "video_url"',
    ],
    [{ ...HELLO, temperature: "hot" }, "temperature is invalid: expected number"],
    [{ ...HELLO, tool_choice: "any" }, 'tool_choice must be "auto", "none", "required" or an object'],
    [{ ...HELLO, samplers: ["top_k", "Top-K"] }, "samplers names top_k twice"],
    [
      { ...HELLO, grammar: "a", response_format: { type: "json_object" } },
      "grammar cannot be combined with a JSON format: send only one",
    ],
  ])("%j is told what is wrong", async (body, message) => {
    expect((await api.refusal(CHAT, body)).message).toBe(message);
  });

  test("a body that is not JSON in UTF-8 is a 400", async () => {
    const text = JSON.stringify({ messages: [{ role: "user", content: "é" }] });
    for (const body of ["{messages", Buffer.from(text, "latin1"), Buffer.from(text, "utf16le")]) {
      expect((await (await send(body)).json()).error.message).toContain("not JSON in UTF-8");
    }
  });

  test("a wrong method or path says so", async () => {
    expect((await api.get(CHAT)).error.message).toBe(`${CHAT} takes POST, not GET`);
    expect((await api.refusal("/v1/v1/chat/completions", HELLO, 404)).message).toContain("no route /v1/v1/chat");
  });
});
