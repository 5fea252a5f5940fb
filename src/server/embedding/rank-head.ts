import { UserError } from "../../common/support/errors.ts";
import { readGguf } from "../../models/gguf/read.ts";

/** Refuses a file that llama.cpp would load to rerank and whose scores would mean nothing. */
export async function requireRankHead(path: string): Promise<void> {
  const { metadata, tensors } = await readGguf(path);
  const has = (name: string) => tensors.some((tensor) => tensor.name === name);
  const [pooler, classifier] = [has("cls.weight"), has("cls.output.weight")];
  if (!pooler && !classifier) {
    throw new UserError(`${path} has no scoring head: --reranking needs a reranker, such as ${EXAMPLE}`);
  }
  // llama.cpp's converter drops a BERT cross-encoder's pooler, whose output the classifier was trained on.
  if (!pooler && metadata.string("general.architecture") === "bert") {
    throw new UserError(
      `${path} was converted without its pooler and would rank at random: serve its safetensors original, such as ${EXAMPLE}`,
    );
  }
}

const EXAMPLE = "cross-encoder/ms-marco-MiniLM-L6-v2 on Hugging Face";
