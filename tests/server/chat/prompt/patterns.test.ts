import { afterAll, expect, test } from "bun:test";
import fc from "fast-check";
import { selfCommand } from "../../../../src/common/support/self.ts";
import { embeddedRuntime } from "../../../../src/runtime/embedded.ts";
import { ChatProcess } from "../../../../src/server/chat/native/process.ts";
import { ControlTokens } from "../../../../src/server/chat/prompt/control-tokens.ts";
import { Renderer } from "../../../../src/server/chat/prompt/renderer.ts";
import { Template } from "../../../../src/server/chat/prompt/template.ts";
import { TOOLS } from "../agents.ts";
import { conversation, SETTINGS, say, templateSource, vocabularyOf } from "../double.ts";
import { TEMPLATE_NAMES } from "../families.ts";

const process = new ChatProcess(selfCommand("__chat", (await embeddedRuntime()).folder));
afterAll(() => process.stop());

function round(name: string, count: number, ...texts: string[]) {
  const ids = Array.from({ length: count }, (_, index) => `${name}_${index}`);
  const toolCalls = ids.map((id) => ({ id, name: "read", arguments: `{"path":"${id}"}` }));
  const results = ids.map((id) => ({ ...say("tool", `result ${id}`), toolCallId: id }));
  return [{ ...say("assistant", ...texts), reasoning: `thought ${name}`, toolCalls }, ...results];
}

/** What a client may add between one request and the next. */
const ADDITIONS = {
  call: (name) => round(name, 1),
  calls: (name) => round(name, 2),
  remark: (name) => round(name, 1, `remark ${name}`),
  notice: (name) => [say("system", `notice ${name}`)],
  rule: (name) => [say("developer", `rule ${name}`)],
  interruption: (name) => [say("user", `interruption ${name}`)],
  question: (name) => [say("assistant", `answer ${name}`), say("user", `question ${name}`)],
  ruleAndQuestion: (name) => [say("assistant", `answer ${name}`), say("developer", name), say("user", `ask ${name}`)],
};

const OPENINGS = [["user"], ["system", "user"], ["developer", "developer", "user"], ["system", "user", "user"]];

test.each(TEMPLATE_NAMES)("%s gets its earlier messages folded alike, whatever is added", async (name) => {
  const chat = new Template(process, { source: await templateSource(name), bos: "<s>", eos: "</s>" });
  const renderer = new Renderer(process, { chat }, new ControlTokens(vocabularyOf()), SETTINGS);
  const draft = (messages) => renderer.draft(conversation(messages, { tools: TOOLS }));
  const folded = async (messages) => (await draft(messages)).request.messages;

  const additions = fc.array(fc.constantFrom(...Object.keys(ADDITIONS)), { minLength: 3, maxLength: 5 });
  const property = fc.asyncProperty(fc.constantFrom(...OPENINGS), additions, async (roles, kinds) => {
    const messages = roles.map((role, index) => say(role, `opening ${index}`));
    let before = await folded(messages);
    for (const [index, kind] of kinds.entries()) {
      messages.push(...ADDITIONS[kind](`n${index}`));
      const after = await folded(messages);
      // The last message may have had text added to its end.
      const [last, grown] = [before.at(-1), after[before.length - 1]];
      expect(after.slice(0, before.length - 1)).toEqual(before.slice(0, -1));
      expect([grown.role, grown.content.slice(0, last.content.length)]).toEqual([last.role, last.content]);
      before = after;
    }
  });
  await fc.assert(property, { seed: Bun.hash.crc32(name), numRuns: Number(Bun.env.RUNS ?? 1) });

  const keepsReasoning = async (messages) =>
    (await renderer.prompt(await draft(messages))).prompt.includes("thought one");
  const loop = [say("system", "rules"), say("user", "question"), ...round("one", 1)];
  if (await keepsReasoning(loop)) expect(await keepsReasoning([...loop, say("developer", "notice")])).toBe(true);
});
