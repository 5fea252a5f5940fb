import { describe, expect, test } from "bun:test";
import OpenAI from "openai";
import { call, finish, HELLO, overflow, say, startApi, USAGE } from "./double.ts";
import { dataUrl, png } from "./images.ts";

const CHAT = "/v1/chat/completions";
const client = (url: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });

describe("chat completions", () => {
  test("the SDK assembles from a stream the message that comes whole", async () => {
    await using api = await startApi();
    api.service.script = () => [
      { type: "reasoning", text: "Hmm" },
      ...say("On it é"),
      ...call(0, "weather", '{"city":"Paris"}'),
      ...call(1, "time", '{"zone":1}'),
      finish({ reason: "tool_calls" }),
    ];
    const { completions } = client(api.url).chat;
    const body = { ...HELLO, model: "any", logprobs: true, top_logprobs: 2 };
    const whole = await completions.create(body);
    const streamed = await completions
      .stream({ ...body, stream_options: { include_usage: true } })
      .finalChatCompletion();
    expect(whole.choices[0]).toMatchObject({
      finish_reason: "tool_calls",
      message: {
        content: "On it é",
        reasoning_content: "Hmm",
        tool_calls: [
          { id: "call_0", function: { name: "weather", arguments: '{"city":"Paris"}' } },
          { id: "call_1", function: { name: "time", arguments: '{"zone":1}' } },
        ],
      },
    });
    expect(streamed.choices).toMatchObject(whole.choices);
    expect(streamed.usage).toEqual(whole.usage);
  });

  test("log-probabilities carry bytes, stay finite and leave out the end token", async () => {
    await using api = await startApi();
    const { content } = (await api.json(CHAT, { ...HELLO, logprobs: true, top_logprobs: 2 })).choices[0].logprobs;
    expect(Buffer.from(content.flatMap((entry) => entry.bytes)).toString()).toBe("Hi é");
    expect(content[0].top_logprobs.map((entry) => entry.logprob)).toEqual([-0.5, -9999]);
    expect(api.service.requests[0]?.logprobs).toBe(2);
  });

  test("the SDK counts the first token's log-probability once", async () => {
    await using api = await startApi();
    const stream = client(api.url).chat.completions.stream({ ...HELLO, model: "any", logprobs: true });
    expect((await stream.finalChatCompletion()).choices[0]?.logprobs?.content).toHaveLength(Buffer.byteLength("Hi é"));
  });

  test("n choices get their own seeds and count the prompt once", async () => {
    await using api = await startApi();
    const reply = await api.json(CHAT, { ...HELLO, n: 3, seed: 7 });
    expect(api.service.requests.map(({ sampling }) => sampling.seed)).toEqual([7, 8, 9]);
    expect(reply.choices.map(({ index }) => index)).toEqual([0, 1, 2]);
    expect(reply.usage).toMatchObject({ prompt_tokens: 10, completion_tokens: 15, total_tokens: 25 });
  });

  test("n choices differ under the server's own seed too", async () => {
    await using api = await startApi();
    api.service.chat.sampling = { ...api.service.chat.sampling, seed: 1 };
    await api.json(CHAT, { ...HELLO, n: 2 });
    expect(api.service.requests.map(({ sampling }) => sampling.seed)).toEqual([undefined, 2]);
  });

  test("only the sampling fields that were sent override the server's", async () => {
    await using api = await startApi();
    expect((await api.translate(CHAT, { ...HELLO, seed: -1 }))?.sampling).toStrictEqual({});
    const fields = { temperature: 0, top_k: 5, top_p: 0.5, min_p: 0.1, presence_penalty: 1, frequency_penalty: -1 };
    const extras = { repeat_penalty: 1.1, ignore_eos: true, cache_prompt: false, stop: "END", grammar: 'root ::= "a"' };
    expect(
      await api.translate(CHAT, { ...HELLO, ...fields, ...extras, logit_bias: { 65: -100, 66: false } }),
    ).toMatchObject({
      sampling: {
        temperature: 0,
        topK: 5,
        topP: 0.5,
        minP: 0.1,
        presencePenalty: 1,
        frequencyPenalty: -1,
        repeatPenalty: 1.1,
        ignoreEos: true,
        logitBias: [
          [65, -100],
          [66, -Infinity],
        ],
      },
      cachePrompt: false,
      stop: ["END"],
      format: { kind: "grammar", gbnf: 'root ::= "a"' },
    });
  });

  test("an agent's history keeps its roles, parts, reasoning, cut-off arguments and images", async () => {
    await using api = await startApi();
    const parts = [
      { type: "text", text: "a" },
      { type: "text", text: "b" },
    ];
    const image = png(2, 2);
    const request = await api.translate(CHAT, {
      max_tokens: 32000,
      messages: [
        { role: "developer", content: parts },
        { role: "developer", content: parts },
        {
          role: "assistant",
          content: null,
          reasoning_content: "why",
          tool_calls: [{ id: "1", type: "function", function: { name: "f", arguments: '{"a' } }],
        },
        {
          role: "tool",
          tool_call_id: "1",
          content: [parts[0], { type: "image_url", image_url: { url: dataUrl(image) } }],
        },
      ],
      tools: [{ type: "function", function: { name: "f" } }],
      tool_choice: { type: "function", function: { name: "f" } },
    });
    const texts = parts.map(({ text }) => ({ kind: "text", text }));
    expect(request?.maxTokens).toBe(32000);
    expect(request?.input).toMatchObject({
      messages: [
        { role: "developer", content: texts },
        { role: "developer", content: texts },
        { role: "assistant", content: [], reasoning: "why", toolCalls: [{ id: "1", name: "f", arguments: '{"a' }] },
        { role: "tool", toolCallId: "1", content: [texts[0], { kind: "image", bytes: image }] },
      ],
      tools: [{ name: "f", parameters: { type: "object" } }],
      toolChoice: { name: "f" },
    });
  });

  test.each([
    [{ type: "json_object" }, { kind: "json" }],
    [
      { type: "json_schema", json_schema: { name: "x", schema: { type: "array" } } },
      { kind: "json", schema: { type: "array" } },
    ],
    [{ type: "text" }, undefined],
  ])("response_format %j is translated", async (response_format, format) => {
    await using api = await startApi();
    expect((await api.translate(CHAT, { ...HELLO, response_format }))?.format).toEqual(format);
  });
});

describe("Lemonade's requests", () => {
  test("its own model name, both token limits and thinking off are understood", async () => {
    await using api = await startApi();
    const off = { reasoning_effort: "none", chat_template_kwargs: { enable_thinking: false } };
    expect(
      await api.translate(CHAT, { ...HELLO, ...off, model: "Its-Name", max_tokens: 9, max_completion_tokens: 9 }),
    ).toMatchObject({
      maxTokens: 9,
      input: { reasoning: { effort: "none" }, templateArguments: { enable_thinking: false } },
    });
    expect(api.service.acquired).toEqual(["Its-Name"]);
  });

  test("timings and cached tokens are reported, with draft acceptance", async () => {
    await using api = await startApi();
    const timings = {
      prompt_n: 6,
      cache_n: 4,
      predicted_n: 5,
      prompt_ms: 3,
      predicted_per_second: 500,
      draft_n: 4,
      draft_n_accepted: 3,
    };
    expect(await api.json(CHAT, HELLO)).toMatchObject({
      timings,
      usage: { prompt_tokens_details: { cached_tokens: 4 } },
    });
    expect((await api.events(CHAT, HELLO)).at(-1).timings).toMatchObject(timings);
  });

  test("timings are numbers even when nothing took any time", async () => {
    await using api = await startApi();
    api.service.script = () => [finish(undefined, { ...USAGE, generatedTokens: 0, promptMs: 0, generationMs: 0 })];
    expect(Object.values((await api.json(CHAT, HELLO)).timings).filter((value) => !Number.isFinite(value))).toEqual([]);
  });

  test("an overflow is a 400 with its words and code, streamed or not", async () => {
    await using api = await startApi();
    api.service.script = overflow;
    for (const stream of [false, true]) {
      expect(await api.refusal(CHAT, { ...HELLO, stream })).toEqual({
        message: "the prompt exceeds the available context size",
        type: "invalid_request_error",
        param: "messages",
        code: "context_length_exceeded",
      });
    }
  });
});

describe("text completions", () => {
  test.each([
    ["a", [["a"]]],
    [
      ["a", "b"],
      [["a"], ["b"]],
    ],
    [[1, "b", 2], [[1, "b", 2]]],
    [
      [[1, 2], "c"],
      [[1, 2], ["c"]],
    ],
  ])("the prompt %j is the batch %j", async (prompt, batch) => {
    await using api = await startApi();
    await api.json("/v1/completions", { prompt });
    expect(api.service.requests.map(({ input }) => input)).toEqual(batch.map((pieces) => ({ kind: "plain", pieces })));
  });

  test("each choice of a batch echoes its own prompt, streamed or not", async () => {
    await using api = await startApi();
    const body = { prompt: ["a", [195, 169]], n: 2, echo: true };
    const texts = ["aHi é", "aHi é", "éHi é", "éHi é"];
    const whole = await api.json("/v1/completions", body);
    expect(whole.choices.map(({ text }) => text)).toEqual(texts);
    expect(whole.usage.prompt_tokens).toBe(20);
    const streamed = ["", "", "", ""];
    for (const {
      choices: [choice],
    } of await api.events("/v1/completions", body))
      streamed[choice.index] += choice.text;
    expect(streamed).toEqual(texts);
  });

  test("log-probabilities have the legacy shape", async () => {
    await using api = await startApi();
    const { logprobs } = (await api.json("/v1/completions", { prompt: "a", logprobs: 2 })).choices[0];
    expect(logprobs.tokens.slice(0, 3)).toEqual(["H", "i", " "]);
    expect(logprobs.text_offset).toEqual([0, 1, 2, 3, 4]);
    expect(logprobs.top_logprobs[0]).toEqual({ H: -0.5, "?": -9999 });
  });
});
