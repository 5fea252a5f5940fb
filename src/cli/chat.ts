import { existsSync } from "node:fs";
import { UserError } from "../common/support/errors.ts";
import { suggestion } from "../common/support/suggest.ts";
import type { ModelSource } from "../models/resolve.ts";
import { modelNamed } from "../server/serving/names.ts";
import { CHAT_FLAGS, chatSettings } from "./flags/chat-flags.ts";
import { findLanguageModel, onlySource } from "./flags/chosen-model.ts";
import { flagCommand } from "./flags/command.ts";
import type { Flags } from "./flags/flag.ts";
import { warnOfIgnored } from "./flags/foreign.ts";
import { MODEL_FLAGS, SOURCE } from "./flags/model-flags.ts";
import { flagsOf, parseFlags, USAGE } from "./flags/parse.ts";

export const run = flagCommand({
  name: "run",
  summary: "Chat with a model in the terminal",
  usage: "(MODEL | -m PATH | -hf REPO[:QUANT]) [PROMPT] [flags]",
  examples: [
    ["engine run Qwen/Qwen3-0.6B-GGUF", "Download it if need be, and chat until Ctrl-D"],
    ['engine run -m model.gguf "Why is the sky blue?"', "Print one answer"],
    ['git diff | engine run -m model.gguf "Review this"', "Piped input follows the prompt"],
  ],
  flags: { ...MODEL_FLAGS, ...CHAT_FLAGS },
  operands: true,
  async run(given) {
    // Bad flags and a missing prompt should show before a download does.
    chatSettings(given);
    warnOfIgnored(given);
    const { source, flags, words } = await modelOf(given);
    const prompt = await onlyPrompt(words);
    const { name, facts, settings } = await findLanguageModel(source, flags);
    const [{ Metrics }, { openNative }, { chatInTerminal }] = await Promise.all([
      import("../common/inference/metrics.ts"),
      import("../server/serving/native-model.ts"),
      import("../tools/terminal/session.ts"),
    ]);
    const chat = chatSettings(flags, facts.sampling);
    const load = (signal: AbortSignal) => openNative(settings, chat, { metrics: new Metrics(), signal });
    process.exit(await chatInTerminal(load, { name, prompt }));
  },
});

/** Without `-m` or `-hf`, the first operand is a downloaded model's name, a path or a repository. */
async function modelOf(flags: Flags): Promise<{ source: ModelSource; flags: Flags; words: string[] }> {
  const [name, ...words] = flags.operands;
  if (name === undefined || flags.has(SOURCE.path) || flags.has(SOURCE.repository)) {
    return { source: onlySource(flags), flags, words: flags.operands };
  }
  const entries = await (await import("../server/serving/downloaded.ts")).downloadedModels();
  const ownerless = entries.filter((each) => each.name.toLowerCase().endsWith(`/${name.toLowerCase()}`));
  const entry = modelNamed(entries, name) ?? (ownerless.length === 1 ? ownerless[0] : undefined);
  if (entry && !("outside" in entry.source)) {
    const own = parseFlags(entry.args, flagsOf({ ...MODEL_FLAGS, ...CHAT_FLAGS }));
    return { source: entry.source, flags: flags.over(own), words };
  }
  if (existsSync(name) || /^[.~/]|\\|\.gguf$/i.test(name)) return { source: { path: name }, flags, words };
  if (name.includes("/")) return { source: { repository: name }, flags, words };
  const hint =
    suggestion(
      name,
      entries.map((each) => each.name),
    ) ?? "name a model first, as a path, OWNER/NAME or from engine list";
  throw new UserError(`there is no model "${name.slice(0, 80)}": ${hint}`, USAGE);
}

/** The operands and then the piped input. Nothing, where a person is at the keyboard and gave neither. */
async function onlyPrompt(operands: string[]): Promise<string | undefined> {
  if (process.stdin.isTTY && operands.length === 0) return undefined;
  const piped = process.stdin.isTTY ? "" : await Bun.stdin.text();
  if (piped.includes("\0")) throw new UserError("the piped input is not text: pipe in UTF-8", USAGE);
  const prompt = [operands.join(" "), piped.trimEnd()].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UserError("the prompt is empty: give a PROMPT, pipe one in, or chat in a terminal", USAGE);
  return prompt;
}
