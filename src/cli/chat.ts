import { UsageError } from "../common/support/errors.ts";
import { CHAT_FLAGS, chatSettings } from "./flags/chat-flags.ts";
import { findLanguageModel, onlySource } from "./flags/chosen-model.ts";
import { flagCommand } from "./flags/command.ts";
import { warnOfIgnored } from "./flags/foreign.ts";
import { MODEL_FLAGS } from "./flags/model-flags.ts";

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
  operands: { "[PROMPT...]": "What to ask. Without one, it chats" },
  async run(flags, ...words) {
    // Bad flags and a missing prompt should show before a download does.
    chatSettings(flags);
    warnOfIgnored(flags);
    const source = onlySource(flags);
    const prompt = await onlyPrompt(words);
    const { name, facts, settings } = await findLanguageModel(source, flags);
    const { Metrics } = await import("../common/inference/metrics.ts");
    const { openNative } = await import("../server/serving/native-model.ts");
    const { chatInTerminal } = await import("../tools/terminal/session.ts");
    const chat = chatSettings(flags, facts.sampling);
    const load = (signal: AbortSignal) => openNative(settings, chat, { metrics: new Metrics(), signal });
    process.exit(await chatInTerminal(load, name, prompt));
  },
});

/** The operands and then the piped input. Nothing, where a person is at the keyboard and gave neither. */
async function onlyPrompt(operands: string[]): Promise<string | undefined> {
  if (process.stdin.isTTY && operands.length === 0) return undefined;
  const piped = process.stdin.isTTY ? "" : await Bun.stdin.text();
  if (piped.includes("\0")) throw new UsageError("the piped input is not text: pipe in UTF-8");
  const prompt = [operands.join(" "), piped.trimEnd()].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UsageError("the prompt is empty: give a PROMPT, pipe one in, or chat in a terminal");
  return prompt;
}
