import type { PromptPart } from "../../common/inference/generation.ts";
import { RequestError } from "../../common/support/errors.ts";
import { tokenizeText } from "../chat/tokenize.ts";
import { countTokens, cut, type Embedder, type Fitted, reportingCuts, type Truncation } from "./inputs.ts";

/** The model's score of each document for the query, in the documents' order, and how many tokens that took. */
export async function rerank(
  embedder: Embedder,
  query: string,
  documents: readonly string[],
  signal: AbortSignal,
  truncation?: Truncation,
): Promise<{ scores: number[]; tokens: number }> {
  const { pooling, templates } = embedder.facts;
  if (pooling !== "rank") {
    throw new RequestError("invalid", "this model is not loaded to rerank: serve a reranker with --reranking");
  }
  const pair = await (templates.rerank ? templated(embedder, templates.rerank, query) : joined(embedder, query));
  const pairs = await Promise.all(documents.map((document) => fitted(embedder, pair, document, truncation)));
  const sequences = reportingCuts(embedder, pairs, truncation);
  const tokens = countTokens(embedder, sequences, "documents");
  const outputs = await embedder.embed(sequences, signal);
  return { scores: outputs.map(([score]) => score ?? Number.NaN), tokens };
}

/** Builds the model's input from the query and one document, which is given as text or as tokens. */
type Pair = (document: string | number[]) => Promise<number[]>;

/** A pair whose document is cut to `tokens`, and further until the two fit. The query stays whole. */
async function fitted(embedder: Embedder, pair: Pair, document: string, truncation?: Truncation): Promise<Fitted> {
  if (!truncation) return { tokens: await pair(document), wasCut: false };
  const { side, tokens = Infinity } = truncation;
  const all = await tokenizeText(embedder, document);
  for (let most = Math.min(all.length, tokens); ; ) {
    const sequence = await pair(most === all.length ? document : cut(all, most, side));
    const excess = sequence.length - embedder.facts.contextSize;
    if (excess <= 0 || excess >= most) return { tokens: sequence, wasCut: most < all.length };
    most -= excess;
  }
}

/** A cross-encoder's pair: `[CLS] query [SEP] document [SEP]` for BERT. */
async function joined(embedder: Embedder, query: string): Promise<Pair> {
  const { special, adds } = embedder.vocabulary.table;
  const only = (added: boolean, token: number | undefined) => (added && token !== undefined ? [token] : []);
  const end = only(adds.eos, special.eos ?? special.sep);
  const separator = only(adds.sep, special.sep);
  const queryTokens = await tokenizeText(embedder, query);
  const opening = [...only(adds.bos, special.bos), ...queryTokens, ...end, ...separator];
  // Older BERT files add no end token, and close a text with the separator.
  const closing = end.length > 0 ? end : separator;
  return async (document) => [
    ...opening,
    ...(Array.isArray(document) ? document : await tokenizeText(embedder, document)),
    ...closing,
  ];
}

/**
 * A language model's prompt. The template is cut at its control tokens first and filled in afterwards, so that the
 * client's text stays text and yet is tokenized together with the words around it, as it was in training.
 */
async function templated(embedder: Embedder, template: string, query: string): Promise<Pair> {
  const { vocabulary } = embedder;
  const tokens = await tokenizeText(embedder, template, { special: true });
  const controls = tokens.filter((token) => vocabulary.isControl(token)).map((token) => vocabulary.text([token]));
  const pieces =
    controls.length > 0 ? template.split(new RegExp(`(${controls.map(RegExp.escape).join("|")})`)) : [template];
  return async (given) => {
    const document = Array.isArray(given) ? vocabulary.text(given) : given;
    const parts: PromptPart[] = pieces.filter(Boolean).map((piece) => {
      const text = piece.replace(/\{query\}|\{document\}/g, (slot) => (slot === "{query}" ? query : document));
      return { kind: "text", text, special: controls.includes(piece) };
    });
    return (await embedder.tokenize(parts, false)).tokens;
  };
}
