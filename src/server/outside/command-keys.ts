import { attempt } from "../../common/support/attempt.ts";
import { readUserText } from "../../common/support/user-text.ts";
import type { Launch } from "./spec.ts";

/** The variables from which llama-server and vLLM take their keys. */
const VARIABLES = ["LLAMA_API_KEY", "VLLM_API_KEY"];

/** The API keys that a command gives its server, by the flags and variables of llama-server, vLLM and SGLang. */
export function keysOfCommand({ command, environment }: Pick<Launch, "command" | "environment">): string[] {
  const words = command.flatMap((word) => (/^--[\w-]+=/.test(word) ? word.split(/=(.*)/s, 2) : word));
  const valuesOf = (flag: string) => words.filter((_, index) => words[index - 1]?.replaceAll("_", "-") === flag);
  const listed = [...valuesOf("--api-key"), ...VARIABLES.flatMap((name) => environment[name] ?? [])];
  // The file may exist only inside the command's container.
  const inFiles = valuesOf("--api-key-file").flatMap((path) => attempt(() => readUserText(path).split(/\r?\n/)) ?? []);
  return [...listed.flatMap((keys) => keys.split(",")), ...inFiles.filter((line) => !line.startsWith("#"))].filter(
    Boolean,
  );
}
