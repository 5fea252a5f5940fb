import { basename } from "node:path";
import { messageOf } from "../../common/support/errors.ts";
import type { Launch } from "../../server/outside/spec.ts";
import { CHAT_FLAGS, chatSettings } from "../flags/chat-flags.ts";
import { onlySource } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";
import { MODEL_FLAGS } from "../flags/model-flags.ts";
import { flagSettings } from "../flags/model-settings.ts";
import { flagsOf, parseFlags } from "../flags/parse.ts";

// Where llama-server listens, and whether it has a page, do not matter when we run the model ourselves.
const LISTENING = /^--(port|host)$/;
const NO_PAGE = /^--no-(web)?ui$/;

export function startsLlamaServer({ command: [program = ""] }: Launch): boolean {
  return /^llama-server\b/.test(basename(program));
}

/** The flags with which we can do what a llama-server command does, or else why we cannot. */
export function nativeFlags({ command, stopCommand, environment }: Launch): Flags | string {
  const variables = Object.keys(environment);
  if (variables.length > 0) return `it sets ${variables.join(", ")}`;
  if (stopCommand) return "it has a cmdStop";
  const words = command.slice(1).flatMap((word) => (/^--(port|host)=/.test(word) ? word.split(/=(.*)/s, 2) : word));
  const args = words.filter(
    (word, index) => ![word, words[index - 1] ?? ""].some((each) => LISTENING.test(each)) && !NO_PAGE.test(word),
  );
  try {
    const flags = parseFlags(args, flagsOf({ ...MODEL_FLAGS, ...CHAT_FLAGS }));
    if (flags.operands.length > 0) return `"${flags.operands[0]}" belongs to no flag`;
    onlySource(flags);
    flagSettings(flags);
    chatSettings(flags);
    return flags;
  } catch (error) {
    return messageOf(error);
  }
}
