import { expect, test } from "bun:test";
import fc from "fast-check";
import { Dialogue } from "../../../src/tools/terminal/dialogue.ts";
import { inert, Screen } from "../../../src/tools/terminal/screen.ts";
import { finish, overflow, ServiceDouble, say } from "../../server/api/double.ts";

function setUp() {
  const service = new ServiceDouble();
  const written = { answers: "", asides: "" };
  const stream = (name: keyof typeof written) => ({ write: (text: string) => (written[name] += text) });
  const dialogue = new Dialogue(service.chat, new Screen(stream("answers"), stream("asides"), true));
  const lastSent = () => service.requests.at(-1).input.messages.map(({ content }) => content[0].text);
  return { service, written, dialogue, lastSent, signal: new AbortController().signal };
}

test("no control character but a line end or a tab gets through", () => {
  expect(inert("\x1b]0;title\x07a\r\n\tb\x9b2J é👩‍💻")).toBe("␛]0;title␇a\n\tb\ufffd2J é👩‍💻");
  fc.assert(fc.property(fc.string({ unit: "binary-ascii" }), (text) => /^[\t\n -~\u2400-\ufffd]*$/.test(inert(text))));
});

test("reasoning is dimmed and kept apart from the answer, and neither drives the terminal", async () => {
  const { service, written, dialogue, signal } = setUp();
  service.script = () => [{ type: "reasoning", text: "Hm\x1b[0m" }, ...say("Yes\x1b[2J"), finish()];
  await dialogue.say("Well?", signal);
  expect(written).toEqual({ answers: "Yes␛[2J\n", asides: "\x1b[2mHm␛[0m\x1b[22m\n\n" });
});

test("a stopped reply is remembered as far as it was shown, and a refused turn is not", async () => {
  const { service, dialogue, lastSent, signal } = setUp();
  const key = new AbortController();
  service.script = function* () {
    yield* say("Half");
    key.abort();
    yield* say(" and more");
  };
  expect(await dialogue.say("One", key.signal)).toBeUndefined();
  service.script = overflow;
  await expect(dialogue.say("Two", signal)).rejects.toThrow("context size");
  service.script = () => [finish()];
  await dialogue.say("Three", signal);
  expect(lastSent()).toEqual(["One", "Half", "Three"]);
  dialogue.forget();
  await dialogue.say("Four", signal);
  expect(lastSent()).toEqual(["Four"]);
});
