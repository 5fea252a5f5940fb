import { UserError } from "../support/errors.ts";
import { CHAT_FLAGS, chatSettings } from "./flags/chat-flags.ts";
import { chosenModel } from "./flags/chosen-model.ts";
import { flagCommand } from "./flags/command.ts";
import { type Flags, flag } from "./flags/flag.ts";
import { MODEL_FLAGS } from "./flags/model-flags.ts";
import { USAGE } from "./flags/parse.ts";
import { text } from "./flags/readers.ts";

const OPTIONS = { system: flag("-sys --system-prompt", text("TEXT"), "Instructions that open the conversation") };

export const run = flagCommand({
  name: "run",
  summary: "Chat with a model in the terminal",
  usage: "(-m PATH | -hf REPO[:QUANT]) [PROMPT] [flags]",
  examples: [
    ["engine run -hf Qwen/Qwen3-0.6B-GGUF", "Chat until Ctrl-D"],
    ['engine run -m model.gguf "Why is the sky blue?"', "Print one answer"],
    ['git diff | engine run -m model.gguf "Review this"', "Piped input follows the prompt"],
  ],
  flags: { Options: OPTIONS, ...MODEL_FLAGS, ...CHAT_FLAGS },
  operands: true,
  async run(flags) {
    // Bad flags and a missing prompt should show before a download does.
    chatSettings(flags);
    const prompt = await onlyPrompt(flags);
    const { name, facts, settings } = await chosenModel(flags);
    const [{ Metrics }, { loaderOf }, { chatInTerminal }] = await Promise.all([
      import("../inference/metrics.ts"),
      import("../serving/loader.ts"),
      import("../terminal/session.ts"),
    ]);
    const loader = loaderOf(settings, chatSettings(flags, facts.sampling), new Metrics());
    process.exit(await chatInTerminal(loader, { name, prompt, system: flags.get(OPTIONS.system) }));
  },
});

/** The operands and then the piped input. Nothing, where a person is at the keyboard and gave neither. */
async function onlyPrompt({ operands }: Flags): Promise<string | undefined> {
  if (process.stdin.isTTY && operands.length === 0) return undefined;
  const piped = process.stdin.isTTY ? "" : await Bun.stdin.text();
  if (piped.includes("\0")) throw new UserError("the piped input is not text: pipe in UTF-8", USAGE);
  const prompt = [operands.join(" "), piped.trimEnd()].filter((part) => part.trim()).join("\n\n");
  if (!prompt) throw new UserError("the prompt is empty: give a PROMPT, pipe one in, or chat in a terminal", USAGE);
  return prompt;
}
