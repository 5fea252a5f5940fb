import { afterAll, describe, expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import fastflowlm from "../../../config/engines/fastflowlm.json";
import { engineRequest } from "../../../src/server/outside/engine-request.ts";
import { runEngine, scratchFolder, startServer } from "../../support/engine.ts";
import { saying } from "./rig.ts";

const bin = scratchFolder();
for (const program of ["flm", "ryzenai-server", "zinc", "ds4-server"]) {
  const double = `"${process.execPath}" "${join(import.meta.dir, "engine-double.ts")}"`;
  writeFileSync(join(bin, program), `#!/bin/sh\nDOUBLE_OF=${program} exec ${double} "$@"\n`, { mode: 0o755 });
}
const env = { PATH: bin + delimiter + process.env.PATH };

const ENGINES = {
  FastFlowLM: [["--device", "npu", "-m", "qwen3"], "serve qwen3 --port P --host H --cors 0 --ctx-len 4096"],
  "ryzenai-server": [["--engine", "ryzenai", "-m", "/onnx"], "-m /onnx --port P --host H --ctx-size 4096"],
  ZINC: [["--engine", "ZINC", "--expose-engine", "-m", "/a.gguf"], "-m /a.gguf -p P -c 4096"],
  DwarfStar: [["--engine", "dwarfstar", "-m", "/a.gguf"], "-m /a.gguf --port P --host H --ctx 4096"],
};
const servers = {};
for (const [title, [flags]] of Object.entries(ENGINES))
  servers[title] = await startServer([...flags, "-c", "4096"], { env });
afterAll(() => Promise.all(Object.values(servers).map((server) => server.stop())));

const CHAT = "/v1/chat/completions";
const TOOLS = ["a", "b"].map((name) => ({ type: "function", function: { name } }));

/** The one choice of a chat completion, as the official client puts it together. */
async function choiceOf(title: string, wish: string, more = {}) {
  const { completions } = servers[title].openai.chat;
  const body = saying("any", wish, more);
  return (await (body.stream ? completions.stream(body).finalChatCompletion() : completions.create(body))).choices[0];
}

const reportOf = async (title: string, more = {}) =>
  JSON.parse((await choiceOf(title, "report", more)).message.content);

describe.each(Object.keys(ENGINES))("%s", (title) => {
  const server = servers[title];

  test("is started with its own flags, and offers only completions", async () => {
    const { args, RADV_PERFTEST } = await reportOf(title);
    expect(
      args
        .join(" ")
        .replace(/\d{5}/, "P")
        .replace(/127\.[1-9][\d.]+/, "H"),
    ).toBe(ENGINES[title][1]);
    expect(RADV_PERFTEST).toBe(title === "ZINC" ? "coop_matrix" : undefined);
    expect(await (await server.post("/v1/embeddings", { input: "a" })).text()).toContain("has no /v1/embeddings");
  });

  test.each([false, true])("ends at a stop string and at a limit, and keeps a tab, with stream %j", async (stream) => {
    const reply = async (wish: string, more) => {
      const { message, finish_reason } = await choiceOf(title, wish, { stream, temperature: null, ...more });
      return [message.content, finish_reason];
    };
    expect(await reply("one\ttwo three four", { stop: "o th" })).toEqual(["one\ttw", "stop"]);
    expect(await reply("one two", { stop: ["two three"] })).toEqual(["one two", "stop"]);
    expect(await reply("one two three", { max_completion_tokens: 2 })).toEqual(["one two ", "length"]);
    const text = await server.post("/v1/completions", { prompt: "one two three", stop: [" three"], stream });
    expect([...(await text.text()).matchAll(/"text":"(.*?)"/g)].map(([, piece]) => piece).join("")).toBe("one two");
  });

  test("cuts no reply that has no limit, or else says so", async () => {
    const { message, finish_reason } = await choiceOf(title, "count to 5000");
    expect([message.content.length / 5, finish_reason]).toEqual(
      title === "ryzenai-server" ? [1500, "length"] : [5000, "stop"],
    );
  });

  test.each([
    [CHAT, { response_format: { type: "json_object" } }, "response_format"],
    [CHAT, { grammar: 'root ::= "a"' }, "grammar"],
    [CHAT, { n: 2 }, "n"],
    [CHAT, { chat_template_kwargs: { style: "terse" } }, "chat_template_kwargs"],
    ["/api/chat", { format: "json", stream: false }, "response_format"],
  ])("%s with %j is refused by name", async (route, more, field) => {
    const response = await server.post(route, saying("any", "Hi", more));
    expect([response.status, await response.text()]).toEqual([
      400,
      expect.stringContaining(`${title} does not support ${field}:`),
    ]);
  });

  test("takes the values that ask for nothing, and a message in parts", async () => {
    const neutral = { n: 1, response_format: { type: "text" }, presence_penalty: 0, tools: TOOLS, tool_choice: "none" };
    const messages = [{ role: "user", content: [{ type: "text", text: "Hi" }] }];
    const { message } = await choiceOf(title, "", { ...neutral, messages, stream: true });
    expect([message.content, message.tool_calls]).toEqual(["Hi", undefined]);
  });

  test("has its error reported as one", async () => {
    const failed = await server.post("/v1/messages", saying("any", "fail"));
    expect([failed.status, await failed.text()]).toEqual([503, expect.stringContaining("NPU is lost")]);
  });
});

describe.each(["FastFlowLM", "ZINC", "DwarfStar"])("%s", (title) => {
  test("has its overflow recognised", async () => {
    for (const [route, wish] of [
      [CHAT, saying("any", "too long")],
      ["/v1/completions", { prompt: "too long" }],
    ]) {
      const response = await servers[title].post(route, { ...wish, stream: true });
      expect([response.status, (await response.json()).error.code]).toEqual([400, "context_length_exceeded"]);
    }
  });

  test.each([true, false])("gets the thinking switch %j from every dialect", async (on) => {
    const report = (route: string, more) => servers[title].json(route, saying("any", "report", more));
    const thinking = on ? { type: "enabled", budget_tokens: 1024 } : { type: "disabled" };
    const reports = [
      (await report(CHAT, { chat_template_kwargs: { enable_thinking: on } })).choices[0].message.content,
      (await report(CHAT, { reasoning_effort: on ? "xhigh" : "none" })).choices[0].message.content,
      (await report("/v1/messages", { thinking, max_tokens: 2048 })).content[0].text,
      (await report("/v1/messages", { thinking: on ? { type: "adaptive" } : undefined })).content[0].text,
      (await report("/api/chat", { think: on, stream: false })).message.content,
    ];
    expect(reports.map((text) => JSON.parse(text).think)).toEqual(reports.map(() => on));
  });
});

describe("FastFlowLM", () => {
  test("keeps nothing of one client's request for the next", async () => {
    const before = await reportOf("FastFlowLM");
    const set = await reportOf("FastFlowLM", { reasoning_effort: "low", temperature: 2, repeat_penalty: 1.5 });
    expect(set).toMatchObject({ think: true, temperature: 2, repetition_penalty: 1.5, reloads: false });
    expect(await reportOf("FastFlowLM")).toEqual(before);
    const { body } = engineRequest({ model: "gpt-oss:20b", reasoning_effort: "none" }, fastflowlm.api, "");
    expect(body.reasoning_effort).toBe("low");
  });

  test("has the cached tokens counted, and the stop string named to Anthropic's clients", async () => {
    const ask = (more = {}) => servers.FastFlowLM.json("/v1/messages", saying("any", "a b c", more));
    expect((await ask()).usage).toMatchObject({ input_tokens: 11, cache_read_input_tokens: 89 });
    expect(await ask({ stop_sequences: ["b"] })).toMatchObject({ stop_reason: "stop_sequence", stop_sequence: "b" });
  });

  test.each(["broken:1b", "qwen4:8b"])("is not ready when it has not loaded %s", async (tag) => {
    const { code, stderr } = await runEngine(["serve", "--device", "npu", "-m", tag, "--port", "0"], { env });
    expect([code, stderr]).toEqual([1, expect.stringContaining(`FastFlowLM has not loaded ${tag}`)]);
  });

  test("is named with what to install, if it is missing", async () => {
    const { code, stderr } = await runEngine(["serve", "--device", "npu", "-m", "qwen3:0.6b", "--port", "0"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("flm is not on the PATH: install FastFlowLM")]);
  });
});

test("ryzenai-server's calls are told apart, and ZINC is refused tools and images", async () => {
  const callsOf = async (more = {}) => {
    const { message, finish_reason } = await choiceOf("ryzenai-server", "Hi", { tools: TOOLS, stream: true, ...more });
    return [
      new Set(message.tool_calls.map(({ id }) => id)).size,
      message.tool_calls.at(-1).function.name,
      finish_reason,
    ];
  };
  expect(await callsOf()).toEqual([2, "b", "tool_calls"]);
  expect(await callsOf({ parallel_tool_calls: false })).toEqual([1, "a", "tool_calls"]);
  await expect(choiceOf("ZINC", "Hi", { tools: TOOLS })).rejects.toThrow("ZINC does not support tools");
  const messages = [{ role: "user", content: [{ type: "image_url", image_url: { url: "data:," } }] }];
  await expect(choiceOf("ZINC", "", { messages })).rejects.toThrow("image_url part");
});
