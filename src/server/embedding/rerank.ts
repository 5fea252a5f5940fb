import type { PromptPart } from "../../common/inference/generation.ts";
import type { Inference } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";
import { countTokens, cut, type Truncation, tokenizeText } from "./inputs.ts";

/** The model's score of each document for the query, in the documents' order, and how many tokens that took. */
export async function rerank(
  inference: Inference,
  query: string,
  documents: readonly string[],
  signal: AbortSignal,
  truncation?: Truncation,
): Promise<{ scores: number[]; tokens: number }> {
  const { pooling, templates } = inference.facts;
  if (pooling !== "rank") {
    throw new RequestError("invalid", "this model is not loaded to rerank: serve a reranker with --reranking");
  }
  const pair = await (templates.rerank ? templated(inference, templates.rerank, query) : joined(inference, query));
  const sequences = await Promise.all(
    documents.map((document) => (truncation ? fitted(inference, pair, document, truncation) : pair(document))),
  );
  const tokens = countTokens(inference, sequences, "documents");
  const outputs = await inference.embed(sequences, signal);
  return { scores: outputs.map(([score]) => score ?? Number.NaN), tokens };
}

/** Makes the tokens of the query with one document, which is a text or some of a text's tokens. */
type Pair = (document: string | number[]) => Promise<number[]>;

/** A pair whose document is cut to `tokens`, and further until the two fit. The query stays whole. */
async function fitted(inference: Inference, pair: Pair, document: string, { side, tokens = Infinity }: Truncation) {
  const all = await tokenizeText(inference, document, false);
  for (let most = Math.min(all.length, tokens); ; ) {
    const sequence = await pair(most === all.length ? document : cut(all, most, side));
    const excess = sequence.length - inference.facts.contextSize;
    if (excess <= 0 || excess >= most) return sequence;
    most -= excess;
  }
}

/** A cross-encoder's pair: `[CLS] query [SEP] document [SEP]` for BERT. */
async function joined(inference: Inference, query: string): Promise<Pair> {
  const { special, adds } = inference.vocabulary.table;
  const only = (added: boolean, token: number | undefined) => (added && token !== undefined ? [token] : []);
  const end = only(adds.eos, special.eos ?? special.sep);
  const separator = only(adds.sep, special.sep);
  const queryTokens = await tokenizeText(inference, query, false);
  const opening = [...only(adds.bos, special.bos), ...queryTokens, ...end, ...separator];
  // Older BERT files add no end token, and close a text with the separator.
  const closing = end.length > 0 ? end : separator;
  return async (document) => [
    ...opening,
    ...(Array.isArray(document) ? document : await tokenizeText(inference, document, false)),
    ...closing,
  ];
}

/**
 * A language model's prompt. The template is cut at its control tokens first and filled in afterwards, so that the
 * client's text stays text and yet is tokenized together with the words around it, as it was in training.
 */
async function templated(inference: Inference, template: string, query: string): Promise<Pair> {
  const { vocabulary } = inference;
  const { tokens } = await inference.tokenize([{ kind: "text", text: template, special: true }], false);
  const controls = tokens.filter((token) => vocabulary.isControl(token)).map((token) => vocabulary.text([token]));
  const pieces =
    controls.length > 0 ? template.split(new RegExp(`(${controls.map(RegExp.escape).join("|")})`)) : [template];
  return async (given) => {
    const document = Array.isArray(given) ? vocabulary.text(given) : given;
    const parts: PromptPart[] = pieces.filter(Boolean).map((piece) => {
      const text = piece.replace(/\{query\}|\{document\}/g, (slot) => (slot === "{query}" ? query : document));
      return { kind: "text", text, special: controls.includes(piece) };
    });
    return (await inference.tokenize(parts, false)).tokens;
  };
}
