import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Random } from "../../src/common/support/random.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import type { Server } from "./engine.ts";
import { scratchFolder } from "./scratch.ts";

/** A token that no generated model writes, and that no prompt from `tokensOf` holds. */
export const POISON = 7;

/** A prompt of printable bytes, the same for the same name. */
export function tokensOf(name: string | number, length: number): number[] {
  const random = new Random(name);
  return Array.from({ length }, () => 32 + random.below(95));
}

/**
 * Sampling among `a` to `d` whose outcome hangs on the seed alone. The model's logits move a little with the shape of a
 * batch, and biases this large round them away.
 */
export function seeded(seed: number) {
  const logit_bias = [0, 1, 2, 3].map((index) => [97 + index, 2 ** 30 + 128 * (index + 1)]);
  return { seed, logit_bias, temperature: 100, top_k: 4, top_p: 1, min_p: 0 };
}

/** A copy of a generated model that computes NaN for any input that holds `POISON`. */
export async function poisoned(model: string): Promise<string> {
  const table = (await readGguf(model)).tensors.find(({ name }) => name === "token_embd.weight");
  if (table?.type !== "F32") throw new Error(`${model} has no embeddings in F32`);
  const file = readFileSync(model);
  file.writeFloatLE(Number.NaN, table.offset + 4 * POISON * table.shape[0]);
  const path = join(scratchFolder(), "poisoned.gguf");
  writeFileSync(path, file);
  return path;
}

export interface Streamed {
  content: string;
  tokens: number[];
  error?: string;
}

/** Opens a stream on `/completion`. `begun` is its first token, and `seen` grows until it is `done`. */
export function stream(server: Server, body: object, signal?: AbortSignal) {
  const seen: Streamed = { content: "", tokens: [] };
  const begun = Promise.withResolvers<void>();
  async function read(): Promise<Streamed> {
    const response = await server.post("/completion", { ...body, stream: true }, { signal });
    if (!response.ok || !response.body) throw new Error(`${response.status}: ${await response.text()}`);
    let rest = "";
    for await (const text of response.body.pipeThrough(new TextDecoderStream())) {
      const frames = (rest + text).split("\n\n");
      rest = frames.pop() ?? "";
      for (const frame of frames.filter((each) => each.startsWith("data: "))) {
        const { content = "", tokens = [], error } = JSON.parse(frame.slice("data: ".length));
        seen.content += content;
        seen.tokens.push(...tokens);
        seen.error = error?.message;
        begun.resolve();
      }
    }
    return seen;
  }
  const done = read();
  return { seen, done, begun: Promise.race([begun.promise, done]) };
}
