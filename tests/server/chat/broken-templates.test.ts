import { expect, test } from "bun:test";
import { join } from "node:path";
import { CHAT_FLAGS, chatSettings } from "../../../src/cli/flags/chat-flags.ts";
import { flagsOf, parseFlags } from "../../../src/cli/flags/parse.ts";
import { UserError } from "../../../src/common/support/errors.ts";
import { openChat } from "../../../src/server/chat/open.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { chatWith, conversation, InferenceDouble, SETTINGS } from "./double.ts";
import { QUESTION } from "./families.ts";

const LOOP = "{% set a = f(b=1) %}\n{%- for m in messages %}\n  {{ m.content }}\n";

test.each([
  [LOOP, "line 2: {% for %} has no {% endfor %}"],
  [LOOP.replaceAll("\n", "\r\n"), "line 2: {% for %} has no {% endfor %}"],
  [`${LOOP}{% if m %}\n\n{% endfor %}`, "line 4: {% if %} has no {% endif %} before the {% endfor %} of line 6"],
  [`${LOOP}{% endfor %}\n{% set x | f(a=1) %}`, "line 5: {% set %} has no {% endset %}"],
  [`${LOOP}{% endfor %}\n{% endif %}`, "line 5: Unknown statement: endif"],
  [`${LOOP}{% if %}{% endif %}\n{% endfor %}`, "line 4: Unexpected token: %}"],
  [`${LOOP}{{ a b }}\n{% endfor %}`, "line 4: Expected }} (Got b)"],
  [`${LOOP}{{ a ? b }}\r\n{% endfor %}`, "line 4: unexpected character: ?"],
  [`${LOOP}{{ a\n\n`, "line 4: Expected }} before the template's end"],
  [`{# a #}${LOOP}{# b\n{% endfor %}`, "line 4: {# has no #}"],
  [`${LOOP}{{ 'a }}\n{% endfor %}`, "a string or a tag is never closed"],
  ["{{ 99999999999999999999999 }}", "a number is malformed or too large"],
])("a broken template ends start-up with its cause and, where known, its line: %j", async (template, cause) => {
  const error = await openChat(new InferenceDouble(), { ...SETTINGS, template }).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(UserError);
  expect(error.message).toBe(`the chat template is broken: ${cause}`);
});

test("a model's own broken template fails requests with the cause, and a blank one counts as none", async () => {
  await using broken = await chatWith(undefined, {}, { templates: { chat: LOOP } });
  await expect(broken.ask(conversation([QUESTION]))).rejects.toThrow("broken: line 2: {% for %} has no {% endfor %}");
  await using blank = await chatWith(undefined, {}, { templates: { chat: " \n" } });
  expect(await blank.chat.render(conversation([QUESTION]))).toStartWith("<|im_start|>user\nWhat is in the file?");
});

test("a template that runs out of memory says so", async () => {
  const template = "{{ 'a' | indent(999999999999999999) }}";
  await expect(openChat(new InferenceDouble(), { ...SETTINGS, template })).rejects.toThrow(
    /line 1.*Error: out of memory/s,
  );
});

const settingsOf = (...args: string[]) => chatSettings(parseFlags(args, flagsOf(CHAT_FLAGS)));

test.each([
  ["--chat-template-file", "", "is empty: fill it in, or leave out --chat-template-file"],
  ["--chat-template-file", "\ufeff \r\n\t", "is empty: fill it in, or leave out --chat-template-file"],
  ["--chat-template-file", "Entry not found", "holds no Jinja tag"],
  ["--grammar-file", "\n", "is empty: fill it in, or leave out --grammar-file"],
])("%s refuses a file that holds %j", async (flag, text, cause) => {
  const path = join(scratchFolder(), "given");
  await Bun.write(path, text);
  expect(() => settingsOf(flag, path)).toThrow(`${path} ${cause}`);
});

test.each(["", " \n"])("--chat-template refuses %j", (text) => {
  expect(() => settingsOf("--chat-template", text)).toThrow("--chat-template takes Jinja source");
});
