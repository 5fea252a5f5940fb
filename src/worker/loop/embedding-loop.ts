import type { SlotStatus } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { Context } from "../../runtime/core/context.ts";
import type { Packing } from "../load/sizing.ts";
import { LONG_PAUSE_MS, PAUSE_MS } from "./idle.ts";
import { BrokenLogits, Loop, type LoopParts, runWarmUpStep } from "./loop.ts";

interface Embedding {
  inputs: number[][];
  vectors: Float32Array[];
  result: PromiseWithResolvers<Float32Array[]>;
}

/** Embeds inputs, each whole in one batch. Requests take turns, so a large one does not hold up a query. */
export class EmbeddingLoop extends Loop {
  private readonly pending = new Map<number, Embedding>();
  /** No step of warm-up starts before this time, since one can take seconds and a request would have to wait for it. */
  private warmsFrom = performance.now() + PAUSE_MS;

  constructor(
    private readonly context: Context,
    private readonly packing: Packing,
    private readonly parts: LoopParts,
  ) {
    super(parts);
  }

  async run(): Promise<never> {
    for (;;) {
      const untilWarmUp = this.warmsFrom - performance.now();
      if (this.pending.size > 0) this.step();
      else if (untilWarmUp > 0) await this.sleep(untilWarmUp);
      else if (!runWarmUpStep(this.parts)) await this.sleep();
      await this.yieldToMessages();
    }
  }

  override async embed(id: number, inputs: number[][]): Promise<Float32Array[]> {
    if (inputs.length === 0) return [];
    const result = Promise.withResolvers<Float32Array[]>();
    this.pending.set(id, { inputs, vectors: [], result });
    this.wake();
    return result.promise;
  }

  cancel(id: number): void {
    this.pending.get(id)?.result.reject(new RequestError("unavailable", "the request was cancelled"));
    this.pending.delete(id);
  }

  slots(): SlotStatus[] {
    return [{ id: 0, processing: this.pending.size > 0, tokens: 0 }];
  }

  private step(): void {
    const began = performance.now();
    const batch = this.pack();
    const vectors = this.context.embed(batch.map(({ input }) => input));
    if (vectors.some((vector) => !vector.every(Number.isFinite))) throw new BrokenLogits([]);
    for (const { id, embedding } of batch) {
      embedding.vectors.push(...vectors.splice(0, 1));
      this.pending.delete(id);
      if (embedding.vectors.length < embedding.inputs.length) this.pending.set(id, embedding);
      else embedding.result.resolve(embedding.vectors);
    }
    this.warmsFrom = performance.now() + LONG_PAUSE_MS;
    this.report({ running: this.pending.size, waiting: 0, usedCells: 0 }, performance.now() - began);
  }

  private pack(): { id: number; embedding: Embedding; input: number[] }[] {
    const batch: ReturnType<EmbeddingLoop["pack"]> = [];
    let room = Math.min(this.packing.tokens, this.context.facts.batchSize);
    for (const [id, embedding] of this.pending) {
      const next = embedding.vectors.length;
      for (const input of embedding.inputs.slice(next, next + this.packing.inputs)) {
        if (batch.length === this.packing.inputs || (batch.length > 0 && input.length > room)) return batch;
        batch.push({ id, embedding, input });
        room -= input.length;
      }
    }
    return batch;
  }
}
