import { existsSync } from "node:fs";
import { UsageError, UserError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import { suggestion } from "../../common/support/suggest.ts";
import { splitQuantization } from "../../models/hub/reference.ts";
import { adviceForName, suggestedModel } from "../../models/suggested/list.ts";
import { modelNamed } from "../../server/serving/names.ts";
import { CHAT_FLAGS } from "./chat-flags.ts";
import type { Flags } from "./flag.ts";
import { MODEL_FLAGS } from "./model-flags.ts";
import { flagsOf, parseFlags } from "./parse.ts";

/** The flags that a model operand stands for: `-m` or `-hf` and, for one of Ollama's models, its Modelfile's settings. */
export async function flagsForModel(word: string): Promise<Flags> {
  return parseFlags(await argumentsFor(word), flagsOf({ ...MODEL_FLAGS, ...CHAT_FLAGS }));
}

async function argumentsFor(word: string): Promise<string[]> {
  const asPath = [`--model=${word}`];
  if (existsSync(userPath(word))) return asPath;

  const entries = await (await import("../../server/serving/downloaded.ts")).downloadedModels();
  const ownerless = entries.filter(({ name }) => name.toLowerCase().endsWith(`/${word.toLowerCase()}`));
  const entry = modelNamed(entries, word) ?? (ownerless.length === 1 ? ownerless[0] : undefined);
  const unavailable = entry?.about?.unavailable;
  if (entry && !unavailable && "path" in entry.source) {
    return [`--model=${entry.source.path}`, `--alias=${entry.name}`, ...entry.args];
  }
  if (suggestedModel(word)) return [`--hf-repo=${word}`];
  if (unavailable) throw new UserError(`${entry.name} cannot be served, since ${unavailable}`);
  if (entry && "repository" in entry.source) return [`--hf-repo=${entry.source.repository}`, ...entry.args];

  const looksLikePath = /^[.~/]|\\|\.gguf$/i.test(word) || existsSync(splitQuantization(word)[0]);
  if (looksLikePath) return asPath;
  if (word.includes("/")) return [`--hf-repo=${word}`];
  const names = entries.map(({ name }) => name);
  const hint = suggestion(word, names) ?? `name a model first, as a path or from engine list; ${adviceForName(word)}`;
  throw new UsageError(`there is no model "${word.slice(0, 80)}": ${hint}`);
}
