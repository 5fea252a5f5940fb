import { contentKey } from "../../../src/common/support/hash.ts";
import { readGguf, readTensor } from "../../../src/models/gguf/read.ts";

const TOKEN_KEYS = ["tokens", "token_type", "merges", "scores"].map((key) => `tokenizer.ggml.${key}`);

/** A hash of each tensor, with its type and shape, and of each column of the vocabulary. */
export async function contentOf(path: string): Promise<Map<string, string>> {
  const { metadata, tensors } = await readGguf(path);
  const content = new Map(TOKEN_KEYS.map((key) => [key, contentKey(JSON.stringify(metadata.array(key) ?? []))]));
  for (const tensor of tensors) {
    const shape = tensor.shape.filter((size) => size > 1);
    content.set(tensor.name, `${tensor.type} ${shape} ${Bun.hash(await readTensor(tensor))}`);
  }
  return content;
}

/** One hash of all tensors and tokens, whatever their order in the file. llama.cpp's converter drops the pooler. */
export async function digestOf(path: string): Promise<string> {
  const content = [...(await contentOf(path))].filter(([name]) => !/^cls\.(weight|bias)$/.test(name));
  return contentKey(...content.map((entry) => entry.join(" ")).sort());
}
