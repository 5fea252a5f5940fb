import { expect, spyOn, test } from "bun:test";
import { log } from "../../../../src/common/support/log.ts";
import { selfCommand } from "../../../../src/common/support/self.ts";
import { embeddedRuntime } from "../../../../src/runtime/embedded.ts";
import { ChatProcess } from "../../../../src/server/chat/native/process.ts";
import { Refusal, type RenderRequest } from "../../../../src/server/chat/native/protocol.ts";
import { remoteParser } from "../../../../src/server/chat/reply/parser.ts";
import { templateSource } from "../double.ts";

const REAL = selfCommand("__chat", (await embeddedRuntime()).folder);

/** A test double of the child, which echoes a schema's title after a while, or dies or hangs if the title says so. */
const FAULTY = [
  process.execPath,
  "-e",
  `import { answerParent } from "${import.meta.dir}/../../../../src/common/ipc/parent.ts";
  import { JSON_TEXT, STRUCTURED } from "${import.meta.dir}/../../../../src/common/ipc/frames.ts";
  Object.assign(STRUCTURED, JSON_TEXT);
  await answerParent({
    async grammar({ schema: { title } }) {
      if (title === "crash") process.exit(1);
      await Bun.sleep(title === "hang" ? 1e6 : 20);
      return title;
    },
  });`,
];

function open(command: string[], timeoutMs?: number) {
  const child = new ChatProcess(command, timeoutMs);
  return Object.assign(child, { [Symbol.asyncDispose]: () => child.stop() });
}

function rendering(source: string, content: string): RenderRequest {
  return {
    template: { source, bos: "", eos: "" },
    messages: [{ role: "user", content }],
    tools: [],
    toolChoice: "auto",
    parallelToolCalls: false,
    ending: "open",
    thinking: true,
    separateReasoning: true,
    variables: {},
  };
}

test.each(["crash", "hang"])("a %s costs only the call that caused it", async (fault) => {
  await using child = open(FAULTY, fault === "hang" ? 3000 : undefined);
  const ask = (title: string) => child.call("grammar", { schema: { title } });
  const outcomes = await Promise.allSettled([ask("before"), ask(fault), ask("after")]);
  expect(outcomes).toMatchObject([{ value: "before" }, { reason: { failure: "internal" } }, { value: "after" }]);
  expect(await ask("later")).toBe("later");
});

test("a process that is replaced is logged, and one that is stopped is not", async () => {
  using warn = spyOn(log, "warn").mockImplementation(() => {});
  const child = open(FAULTY);
  await child.call("grammar", { schema: { title: "crash" } }).catch(() => {});
  await child.call("grammar", { schema: { title: "later" } });
  await child.stop();
  expect(warn.mock.calls.flat()).toEqual([
    "replacing the chat process: it exited with code 1",
    "the chat process crashed twice in one call, whose request fails",
  ]);
});

test("an exception in llama.cpp is a refusal that gives its message", async () => {
  await using child = open(REAL);
  const refused = child.call("grammar", { schema: { type: "colour" } });
  await expect(refused).rejects.toBeInstanceOf(Refusal);
  await expect(refused).rejects.toThrow("colour");
});

test("a render that goes on and on delays no other call", async () => {
  await using child = open(REAL);
  const loop = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
  const source = `{% if messages[0].content == 'slow' %}${loop}{% endif %}{{ messages[0].content }}`;
  const slow = child.call("render", rendering(source, "slow")).catch(() => undefined);
  const first = await Promise.race([slow, child.call("render", rendering(source, "quick"))]);
  expect(first?.prompt).toBe("quick");
});

test("a reply goes on in a process that has never seen its parser", async () => {
  await using old = open(REAL);
  await using replacement = open(REAL);
  const request = { ...rendering(await templateSource("Qwen-Qwen3-0.6B"), "Hello"), parser: 1 };
  const parser = remoteParser(replacement, request, await old.call("render", request));
  expect(await parser?.parse("<think>a</think>b", true)).toMatchObject({ reasoning: "a", content: "b" });
});
