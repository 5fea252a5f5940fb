import { DEFAULT_SAMPLING, type Generation, type Sampled } from "../../common/inference/generation.ts";
import type { Lack, Prefix } from "../../common/protocol/worker.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";

/** The two ends of the split route. */
export interface Pair {
  source: Supervisor;
  decoder: Supervisor;
}

/** Has the source compute a prefix, and moves the blocks that the decoder lacks. Returns how many tokens they hold. */
export async function handOver(
  { source, decoder }: Pair,
  prefix: Prefix,
  lack: Lack,
  signal: AbortSignal,
): Promise<number> {
  const { tokens, ...sharing } = prefix;
  await nextToken(source, tokens, signal, sharing);
  let [reached, room] = [lack.known, lack.capacity];
  for (const block of lack.blocks) {
    signal.throwIfAborted();
    const state = await source.call("giveBlock", { prefix, block });
    if (!state) throw new Error(`${source.facts.device} did not keep the prompt`);
    // Later blocks would push the first ones out, and none is of use without those before it.
    room -= state.length;
    if (room < 0 || !(await decoder.call("takeBlock", { block, state }))) break;
    reached = block.end;
  }
  if (reached === lack.known) throw new Error("the prompt cache has no room for its state: raise --cache-ram");
  return reached - lack.known;
}

/** Computes a prompt and picks greedily once. */
export async function nextToken(
  worker: Supervisor,
  tokens: number[],
  signal: AbortSignal,
  more: Partial<Generation> = {},
) {
  const sampling = { ...DEFAULT_SAMPLING, temperature: 0 };
  const run = await worker.generate(
    { prompt: { tokens, images: [] }, sampling, maxTokens: 1, cachePrompt: true, ...more },
    signal,
  );
  const sampled: Sampled[] = [];
  for await (const step of run) sampled.push(...step);
  return { alternatives: sampled[0]?.alternatives ?? [], cachedTokens: run.progress.cachedTokens };
}
