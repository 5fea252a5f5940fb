import type { Inference } from "../../common/inference/inference.ts";

/** The tokens of one text. The spelling of a control token stays text, unless `special` is set. */
export async function tokenizeText(
  model: Pick<Inference, "tokenize">,
  text: string,
  { special = false, addSpecial = false } = {},
): Promise<number[]> {
  return (await model.tokenize([{ kind: "text", text, special }], addSpecial)).tokens;
}
