import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { STRIPPING_KEYS } from "../../normalization.ts";
import type { Checkpoint } from "../checkpoint.ts";
import { type Keys, prefixed } from "../keys.ts";
import { mergesOf, normalizers, preTokenizers, TokenizerConfig, TokenizerFile } from "./files.ts";
import { piecePairStyle, scoredPieces } from "./piece-pairs.ts";
import { roleKeys } from "./roles.ts";
import { readSentencePiece } from "./sentencepiece.ts";
import { byteLevelSplitting, isBertTokenizer } from "./splitting.ts";
import { templateKeys } from "./templates.ts";
import { addedToken, type Token, TokenType, tokenTable } from "./tokens.ts";

/** One kind of tokenizer: its tokens by id, and its own keys under `tokenizer.ggml`. */
interface Kind {
  tokens: Map<number, Token>;
  keys: Keys;
  scored?: true;
  /** For a kind that treats added tokens in its own way. */
  added?: typeof addedToken;
}

/** Every tokenizer key of a model with `size` rows in its embedding and the settings `modelConfig`. */
export async function convertTokenizer(checkpoint: Checkpoint, size: number, modelConfig: unknown): Promise<Keys> {
  const config = await checkpoint.json("tokenizer_config.json", TokenizerConfig);
  const file = await checkpoint.optionalJson("tokenizer.json", TokenizerFile);
  const pieces = await checkpoint.file("tokenizer.model").exists();
  const byteLevel = file && preTokenizers(file).some(({ type }) => type === "ByteLevel");
  const style = file && piecePairStyle(file);

  let kind: Kind;
  if (byteLevel) kind = bytePairs(checkpoint, file);
  else if (pieces) kind = sentencePiece(new Map((await readSentencePiece(checkpoint)).entries()), file, config);
  else if (file && style === "llama") kind = sentencePiece(scoredPieces(checkpoint, file), file, config);
  else if (file && style === "gemma") kind = gemmaPairs(checkpoint, file);
  else if (file && isBertTokenizer(file)) kind = wordPiece(file);
  else throw checkpoint.unknown(file ? "its kind of tokenizer" : "a missing tokenizer.json");

  const added = await addedTokens(checkpoint, file, config);
  for (const token of added) {
    // Text-only Gemma 3 models have this token in their tokenizer, but no embedding for it.
    if (token.id >= size && token.content === "<image_soft_token>") continue;
    kind.tokens.set(token.id, { ...(kind.added ?? addedToken)(token), score: -1000 });
  }
  const tokens = tokenTable(checkpoint, size, kind.tokens);
  const column = (of: "string" | "i32" | "f32", pick: (token: Token) => string | number) =>
    typed.array(of, tokens.map(pick));

  const keys = {
    ...kind.keys,
    tokens: column("string", ({ text }) => text),
    token_type: column("i32", ({ type }) => type),
    scores: kind.scored ? column("f32", ({ score }) => score ?? -10_000) : undefined,
    clean_spaces: config.clean_up_tokenization_spaces,
    ...roleKeys(tokens, file, config, modelConfig),
  };
  return { ...prefixed("tokenizer.ggml", keys), ...strippingKeys(added), ...(await templateKeys(checkpoint, config)) };
}

function strippingKeys(added: { id: number; lstrip?: boolean | null; rstrip?: boolean | null }[]): Keys {
  const latest = [...new Map(added.map((token) => [token.id, token])).values()];
  function idsWith(flag: "lstrip" | "rstrip") {
    const ids = latest.filter((token) => token[flag]).map(({ id }) => id);
    return ids.length > 0 ? typed.array("i32", ids) : undefined;
  }
  return { [STRIPPING_KEYS.before]: idsWith("lstrip"), [STRIPPING_KEYS.after]: idsWith("rstrip") };
}

/** `transformers` has kept added tokens in three places over time. Later entries win. */
async function addedTokens(checkpoint: Checkpoint, file: TokenizerFile | undefined, config: TokenizerConfig) {
  const oldest = await checkpoint.optionalJson("added_tokens.json", Type.Record(Type.String(), Type.Integer()));
  return [
    ...Object.entries(oldest ?? {}).map(([content, id]) => ({ content, id })),
    ...Object.entries(config.added_tokens_decoder ?? {}).map(([id, token]) => ({ ...token, id: Number(id) })),
    ...(file?.added_tokens ?? []),
  ];
}

function bytePairs(checkpoint: Checkpoint, file: TokenizerFile): Kind {
  const merges = mergesOf(file).map((pair) => pair.map((part) => part.replaceAll(" ", "Ġ")).join(" "));
  return {
    tokens: vocabulary(file, (text) => text),
    keys: {
      model: "gpt2",
      pre: byteLevelSplitting(checkpoint, file),
      merges: typed.array("string", merges),
      "normalizer.nfc": normalizers(file).length > 0,
    },
  };
}

function wordPiece(file: TokenizerFile): Kind {
  return {
    // WordPiece marks the pieces that continue a word, and llama.cpp those that start one.
    tokens: vocabulary(file, (text) => (text.startsWith("##") ? text.slice(2) : `▁${text}`)),
    keys: {
      model: "bert",
      pre: "default",
      "normalizer.lowercase": file.normalizer?.lowercase,
      "normalizer.strip_accents": file.normalizer?.strip_accents,
    },
  };
}

/** The markers of Gemma 4's reasoning and tool calls, which llama.cpp's parsers must see as text. */
const GEMMA_MARKERS = /^<(\|(channel|tool_call|tool_response|"\|)|(channel|tool_call|tool_response)\|)>$/;

function gemmaPairs(checkpoint: Checkpoint, file: TokenizerFile): Kind {
  const merges = mergesOf(file).map((pair) => pair.join(" "));
  return {
    tokens: scoredPieces(checkpoint, file),
    keys: { model: "gemma4", merges: typed.array("string", merges), add_space_prefix: false },
    added(token) {
      if (GEMMA_MARKERS.test(token.content)) return { text: token.content, type: TokenType.userDefined };
      // Runs of spaces are produced by merges, so these tokens must keep the vocabulary's spelling with ▁.
      return token.content.includes("▁") ? { text: token.content, type: TokenType.normal } : addedToken(token);
    },
  };
}

function sentencePiece(tokens: Kind["tokens"], file: TokenizerFile | undefined, config: TokenizerConfig): Kind {
  const scheme = file && preTokenizers(file).find(({ type }) => type === "Metaspace")?.prepend_scheme;
  const unprefixed = scheme === "never" || (file && piecePairStyle(file) === "gemma");
  return {
    tokens,
    scored: true,
    keys: {
      model: "llama",
      pre: "default",
      add_space_prefix: unprefixed ? false : config.add_prefix_space,
      "metaspace.prepend_scheme": scheme || undefined,
    },
  };
}

function vocabulary({ model }: TokenizerFile, spell: (text: string) => string): Map<number, Token> {
  return new Map(Object.entries(model.vocab).map(([text, id]) => [id, { text: spell(text), type: TokenType.normal }]));
}
