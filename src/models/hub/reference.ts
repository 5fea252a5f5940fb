import { UsageError } from "../../common/support/errors.ts";
import { adviceForName, suggestedModel } from "../suggested/list.ts";

/** A repository on the hub, and the quantization wanted from it. */
export interface Reference {
  repository: string;
  quantization?: string;
}

/** Splits `NAME:Q4_K_M` at its quantization, which comes back in capitals. */
export function splitQuantization(text: string): [name: string, quantization?: string] {
  const [, name, quantization] = /^(.+):([\w.-]+)$/.exec(text) ?? [];
  return name && quantization ? [name, quantization.toUpperCase()] : [text];
}

/** Reads a short name or `OWNER/NAME[:QUANT]`, also when that is pasted with the hub's address in front. */
export function parseReference(text: string): Reference {
  const bare = (suggestedModel(text)?.repository ?? text)
    .trim()
    .replace(/^(https:\/\/)?(huggingface\.co|hf\.co)\/|\/$/g, "");
  const [repository, quantization] = splitQuantization(bare);
  if (!/^\w[\w.-]*\/\w[\w.-]*$/.test(repository)) {
    const way = text.includes("/") ? "write OWNER/NAME or OWNER/NAME:Q4_K_M" : adviceForName(text);
    throw new UsageError(`"${text}" is not a repository: ${way}`);
  }
  return { repository, quantization: quantization === "LATEST" ? undefined : quantization };
}

export function formatReference({ repository, quantization }: Reference): string {
  return quantization ? `${repository}:${quantization}` : repository;
}
