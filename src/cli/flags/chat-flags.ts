import { DEFAULT_SAMPLING, type Sampling } from "../../common/inference/generation.ts";
import { attempt } from "../../common/support/attempt.ts";
import { UsageError, UserError } from "../../common/support/errors.ts";
import { isObject } from "../../common/support/json.ts";
import { parseExactly } from "../../common/support/json-reader.ts";
import { readUserText } from "../../common/support/user-text.ts";
import type { ChatSettings, JsonObject, OutputFormat } from "../../server/chat/types.ts";
import { type FlagGroups, type Flags, flag, type Reader } from "./flag.ts";
import * as read from "./readers.ts";
import { SAMPLING, samplingSettings } from "./sampling-flags.ts";

const jsonObject: Reader<JsonObject> = {
  placeholder: "JSON",
  read(value) {
    const parsed = attempt(() => parseExactly(value));
    return isObject(parsed) ? parsed : read.reject(`a JSON object, as in '{"enable_thinking":false}'`, value);
  },
};

/**
 * A template must have a Jinja tag, or its text would replace every prompt. The exception is `chatml`, the only
 * built-in name for which llama.cpp has a Jinja template.
 */
const JINJA = /\{[{%]|^chatml$/;

const jinja: Reader<string> = {
  placeholder: "JINJA",
  read: (value) => (JINJA.test(value) ? value : read.reject("Jinja source (or give --chat-template-file)", value)),
};

const REPLIES = {
  maxTokens: flag(
    "-n --n-predict --predict $N_PREDICT",
    read.orAuto(read.withWords(read.integer(0), { "-2": undefined })),
    "Most tokens in a reply whose request sets no limit",
  ),
  stop: flag("-r --reverse-prompt", read.text("TEXT"), "A stop string, for requests that send none"),
  system: flag("-sys --system-prompt", read.text("TEXT"), "Instructions for conversations that have none"),
  grammar: flag("--grammar", read.text("GBNF"), "Hold replies to this grammar, unless they have a format or tools"),
  grammarFile: flag("--grammar-file", read.path(), "The same, from a file"),
  schema: flag("-j --json-schema", jsonObject, "The same with a JSON schema"),
  schemaFile: flag("-jf --json-schema-file", read.path(), "The same, from a file"),
  shift: flag(
    "--context-shift !--no-context-shift $CONTEXT_SHIFT",
    read.toggle,
    "When a reply fills the context, forget the older half and go on",
  ),
  cachePrompt: flag(
    "--cache-prompt !--no-cache-prompt $CACHE_PROMPT",
    read.toggle,
    "Reuse and keep the prompts of requests that send no cache_prompt (default: on)",
  ),
  computeAhead: flag(
    "--compute-ahead !--no-compute-ahead",
    read.toggle,
    "While idle, compute what a conversation's next request will begin with (default: on)",
  ),
  keep: flag("--keep", read.integer(-1), "Tokens at the start that a shift keeps; -1 is the whole prompt"),
};

const TEMPLATE = {
  source: flag("--chat-template $CHAT_TEMPLATE", jinja, "Replaces the model's own template"),
  file: flag("--chat-template-file $CHAT_TEMPLATE_FILE", read.path(), "The same, from a file"),
  variables: flag("--chat-template-kwargs $CHAT_TEMPLATE_KWARGS", jsonObject, "Variables for the template"),
  reasoning: flag("-rea --reasoning $REASONING", read.onOffAuto, "Whether the model thinks (default: auto)"),
  effort: flag(
    "--reasoning-effort $REASONING_EFFORT",
    read.withWords(read.text("LEVEL"), { default: undefined }),
    "How hard it thinks, where the template asks",
  ),
  budget: flag("--reasoning-budget $THINK_BUDGET", read.orAuto(read.integer(0)), "Most tokens of reasoning"),
  format: flag(
    "--reasoning-format $THINK",
    read.withWords(read.choice(["auto", "none"]), { deepseek: "auto" } as const),
    "none leaves reasoning in the content",
  ),
  stopScope: flag(
    "--stop-scope",
    read.choice(["all", "answer"]),
    "all lets stop strings end reasoning and tool calls too (default: answer)",
  ),
  preserve: flag(
    "--reasoning-preserve !--no-reasoning-preserve $REASONING_PRESERVE",
    read.toggle,
    "Keep earlier turns' reasoning in the prompt, where the template can",
  ),
};

/** The flags that shape replies. `chatSettings` reads them. */
export const CHAT_FLAGS: FlagGroups = {
  "Sampling (a request's own values win; default: the model's)": SAMPLING,
  Replies: REPLIES,
  "Template and reasoning": TEMPLATE,
};

/**
 * The settings for replies. A sampling value comes from its flag, else from the model's file, else from llama-server's
 * default.
 */
export function chatSettings(flags: Flags, modelSampling: Partial<Sampling> = {}): ChatSettings {
  const file = flags.lastOf(TEMPLATE.source, TEMPLATE.file) === TEMPLATE.file && flags.get(TEMPLATE.file);
  const reasoning = flags.get(TEMPLATE.reasoning) ?? "auto";
  const variables = {
    enable_thinking: reasoning === "auto" ? undefined : reasoning === "on",
    reasoning_effort: flags.get(TEMPLATE.effort),
    preserve_reasoning: flags.get(TEMPLATE.preserve),
  };
  const given = Object.entries(variables).filter(([, value]) => value !== undefined);
  return {
    sampling: samplingSettings(flags, { ...DEFAULT_SAMPLING, ...modelSampling }),
    maxTokens: flags.get(REPLIES.maxTokens),
    stop: flags.all(REPLIES.stop),
    system: flags.get(REPLIES.system),
    format: formatOf(flags),
    shift: flags.get(REPLIES.shift) ? { keep: flags.get(REPLIES.keep) ?? 0, discard: 0 } : undefined,
    cachePrompt: flags.get(REPLIES.cachePrompt),
    computeAhead: flags.get(REPLIES.computeAhead),
    template: file ? readTemplate(file) : flags.get(TEMPLATE.source),
    templateArguments: Object.fromEntries([...flags.all(TEMPLATE.variables).flatMap(Object.entries), ...given]),
    reasoningFormat: flags.get(TEMPLATE.format) ?? "auto",
    reasoningBudget: flags.get(TEMPLATE.budget),
    stopScope: flags.get(TEMPLATE.stopScope),
  };
}

function formatOf(flags: Flags): OutputFormat | undefined {
  const given = [REPLIES.grammar, REPLIES.grammarFile, REPLIES.schema, REPLIES.schemaFile].filter((one) =>
    flags.has(one),
  );
  if (given.length > 1) throw new UsageError(`${given.map(({ name }) => name).join(" and ")} exclude each other`);
  const [grammarFile, schemaFile] = [flags.get(REPLIES.grammarFile), flags.get(REPLIES.schemaFile)];
  const gbnf = grammarFile ? readFilled(grammarFile, REPLIES.grammarFile.name) : flags.get(REPLIES.grammar);
  if (gbnf !== undefined) return { kind: "grammar", gbnf };
  const schema = schemaFile ? readSchema(schemaFile) : flags.get(REPLIES.schema);
  return schema && { kind: "json", schema };
}

function readTemplate(path: string): string {
  const { name } = TEMPLATE.file;
  const source = readFilled(path, name);
  if (JINJA.test(source)) return source;
  throw new UserError(
    `${path} holds no Jinja tag, so no message would reach the model: check the file given to ${name}`,
  );
}

function readFilled(path: string, flagName: string): string {
  const text = readUserText(path);
  if (text.trim() === "") throw new UserError(`${path} is empty: fill it in, or leave out ${flagName}`);
  return text;
}

function readSchema(path: string): JsonObject {
  const text = readUserText(path);
  const schema = attempt(() => jsonObject.read(text));
  if (!schema) throw new UserError(`${path} does not hold a JSON object: check the file given to --json-schema-file`);
  return schema;
}
