import { type Static, Type } from "@sinclair/typebox";
import { Maybe } from "../checkpoint.ts";

const AddedToken = Type.Object({
  content: Type.String(),
  special: Maybe(Type.Boolean()),
  lstrip: Maybe(Type.Boolean()),
  rstrip: Maybe(Type.Boolean()),
});
const Piece = Type.Object({ SpecialToken: Type.Optional(Type.Object({ id: Type.String() })) });
const Processor = Type.Object({ type: Type.String(), single: Type.Optional(Type.Array(Piece)) });

const Stage = Type.Object({
  type: Type.String(),
  pattern: Type.Optional(Type.Object({ Regex: Type.Optional(Type.String()), String: Type.Optional(Type.String()) })),
  behavior: Type.Optional(Type.String()),
  invert: Type.Optional(Type.Boolean()),
  add_prefix_space: Type.Optional(Type.Boolean()),
  use_regex: Type.Optional(Type.Boolean()),
  individual_digits: Type.Optional(Type.Boolean()),
  prepend_scheme: Type.Optional(Type.String()),
  split: Type.Optional(Type.Boolean()),
  lowercase: Maybe(Type.Boolean()),
  strip_accents: Maybe(Type.Boolean()),
  handle_chinese_chars: Maybe(Type.Boolean()),
});
export type Stage = Static<typeof Stage>;

/** `tokenizer.json`. */
export const TokenizerFile = Type.Object({
  added_tokens: Type.Array(Type.Composite([AddedToken, Type.Object({ id: Type.Integer() })])),
  normalizer: Maybe(Type.Composite([Stage, Type.Object({ normalizers: Type.Optional(Type.Array(Stage)) })])),
  pre_tokenizer: Maybe(Type.Composite([Stage, Type.Object({ pretokenizers: Type.Optional(Type.Array(Stage)) })])),
  post_processor: Maybe(Type.Composite([Processor, Type.Object({ processors: Type.Optional(Type.Array(Processor)) })])),
  model: Type.Object({
    type: Type.Optional(Type.Union([Type.Literal("BPE"), Type.Literal("WordPiece")])),
    vocab: Type.Record(Type.String(), Type.Integer()),
    merges: Type.Optional(Type.Array(Type.Union([Type.String(), Type.Array(Type.String())]))),
    byte_fallback: Maybe(Type.Boolean()),
    ignore_merges: Maybe(Type.Boolean()),
    continuing_subword_prefix: Maybe(Type.String()),
    end_of_word_suffix: Maybe(Type.Literal("")),
  }),
});
export type TokenizerFile = Static<typeof TokenizerFile>;

const Named = Maybe(Type.Union([Type.String(), AddedToken]));

/** `tokenizer_config.json`. */
export const TokenizerConfig = Type.Object({
  added_tokens_decoder: Maybe(Type.Record(Type.String(), AddedToken)),
  bos_token: Named,
  eos_token: Named,
  unk_token: Named,
  sep_token: Named,
  pad_token: Named,
  cls_token: Named,
  mask_token: Named,
  add_bos_token: Maybe(Type.Boolean()),
  add_eos_token: Maybe(Type.Boolean()),
  add_prefix_space: Maybe(Type.Boolean()),
  clean_up_tokenization_spaces: Maybe(Type.Boolean()),
  chat_template: Maybe(
    Type.Union([Type.String(), Type.Array(Type.Object({ name: Type.String(), template: Type.String() }))]),
  ),
});
export type TokenizerConfig = Static<typeof TokenizerConfig>;

export function normalizers({ normalizer }: TokenizerFile): Stage[] {
  return normalizer ? (normalizer.normalizers ?? [normalizer]) : [];
}

export function preTokenizers({ pre_tokenizer }: TokenizerFile): Stage[] {
  return pre_tokenizer ? (pre_tokenizer.pretokenizers ?? [pre_tokenizer]) : [];
}

/** Older files write a merge as one string, with a space between its parts. */
export function mergesOf({ model }: TokenizerFile): string[][] {
  return (model.merges ?? []).map((merge) => (typeof merge === "string" ? merge.split(" ") : merge));
}
