import type { Keys } from "../keys.ts";
import type { TokenizerConfig, TokenizerFile } from "./files.ts";
import type { Token } from "./tokens.ts";

/** Each special token's name in `transformers` and in GGUF. The misspelling is GGUF's. */
const ROLES = [
  ["bos", "bos"],
  ["eos", "eos"],
  ["unk", "unknown"],
  ["sep", "seperator"],
  ["pad", "padding"],
  ["mask", "mask"],
] as const;

/** The keys under `tokenizer.ggml` for the tokens that start, end and separate texts, and whether each is added. */
export function roleKeys(tokens: Token[], file: TokenizerFile | undefined, config: TokenizerConfig, model: unknown) {
  const named = (role: (typeof ROLES)[number][0] | "cls") => {
    const token = config[`${role}_token`];
    return typeof token === "string" ? token : token?.content;
  };
  const processors = file?.post_processor ? (file.post_processor.processors ?? [file.post_processor]) : [];
  const template = processors.find(({ single }) => single)?.single;
  const first = template?.[0]?.SpecialToken?.id;
  const last = template?.at(-1)?.SpecialToken?.id;
  const spellings: Record<string, string | undefined> = {
    bos: first ?? named("bos") ?? named("cls"),
    eos: last ?? named("eos") ?? named("sep"),
  };

  const keys: Keys = {};
  const idOf = (text: string | undefined) => tokens.findLastIndex((token) => token.text === text);
  const fallbacks = new Map(Object.entries(model ?? {}));
  for (const [role, key] of ROLES) {
    const id = [idOf(spellings[role] ?? named(role)), fallbacks.get(`${role}_token_id`)]
      .flat()
      .find((id) => tokens[id]);
    if (typeof id === "number") keys[`${key}_token_id`] = id;
  }
  // If the tokenizer appends another token than the model's end token, GGUF's `eos` is the appended one. The model's
  // own is then stored as `eot`, so that it still ends a reply.
  const displaced = last && last !== named("eos") ? idOf(named("eos")) : -1;
  if (displaced >= 0) keys.eot_token_id = displaced;

  // The post-processors in `tokenizer.json`, if there are any, override `add_bos_token` and `add_eos_token`.
  return {
    ...keys,
    add_bos_token: processors.length > 0 ? first !== undefined : (config.add_bos_token ?? (file && false)),
    add_eos_token: processors.length > 0 ? last !== undefined : config.add_eos_token,
    add_sep_token: template && false,
  };
}
