import type { Generation, Progress, Route, Run, Sampled } from "../../common/inference/generation.ts";
import type { Metrics } from "../../common/inference/metrics.ts";
import type { Output } from "../../common/protocol/worker.ts";

/** One generation between its acceptance and its end. It keeps every token, so that any worker can take it up. */
export class ActiveRequest implements Run {
  readonly generated: number[] = [];
  readonly progress: Progress = {
    cachedTokens: 0,
    promptMs: 0,
    generationMs: 0,
    draftedTokens: 0,
    acceptedDraftTokens: 0,
  };
  private readonly acceptedAt = performance.now();
  private startedAt?: number;
  private firstTokenAt?: number;
  private unread: Sampled[] = [];
  private promptAdvanced = false;
  private end?: { error?: unknown };
  private wake = () => {};

  constructor(
    readonly id: number,
    readonly generation: Generation,
    readonly route: Route,
    private readonly metrics: Metrics,
    private readonly onEnd: () => void,
  ) {}

  /** Notes when it first left the queue. */
  start(at: number): void {
    this.startedAt ??= at;
  }

  advancePrompt(
    { cachedTokens, processedTokens }: { cachedTokens: number; processedTokens: number },
    now: number,
  ): void {
    // After a fault the prompt is computed again, and the client must not see its progress go back.
    if (this.firstTokenAt !== undefined || processedTokens <= (this.progress.processedTokens ?? 0)) return;
    Object.assign(this.progress, { cachedTokens, processedTokens, promptMs: now - (this.startedAt ?? now) });
    this.promptAdvanced = true;
    this.wake();
  }

  receive({ tokens, finished, cachedTokens, partedAt, draftedTokens, predicted = 0 }: Output, now: number): void {
    if (this.firstTokenAt === undefined) this.recordPrompt(cachedTokens, partedAt, now);
    if (this.generation.forced) this.metrics.promptTokens.inc(tokens.length);
    else this.recordTokens(tokens.length, draftedTokens, now);
    if (this.generation.prediction) this.recordPrediction(predicted, Math.min(predicted, tokens.length - 1));
    for (const { token } of tokens) this.generated.push(token);
    this.unread.push(...tokens);
    if (finished) this.finish();
    else this.wake();
  }

  /** Ends it, with `error` for its reader if there is one. Only the first call counts. */
  finish(error?: unknown): void {
    if (this.end) return;
    this.end = { error };
    this.recordGeneration();
    this.onEnd();
    this.wake();
  }

  async *[Symbol.asyncIterator](): AsyncIterator<Sampled[]> {
    try {
      while (this.unread.length > 0 || !this.end) {
        if (this.promptAdvanced) {
          this.promptAdvanced = false;
          yield [];
        } else if (this.unread.length > 0) yield this.unread.splice(0);
        else await new Promise<void>((resolve) => (this.wake = resolve));
      }
      if (this.end.error) throw this.end.error;
    } finally {
      this.finish();
    }
  }

  private recordTokens(count: number, draftedTokens: number, now: number): void {
    const { metrics, progress } = this;
    progress.generationMs = now - (this.firstTokenAt ?? now);
    progress.draftedTokens += draftedTokens;
    progress.acceptedDraftTokens += count - 1;
    metrics.generatedTokens.inc(count);
    if (draftedTokens > 0) metrics.drafts.inc();
  }

  private recordPrediction(verified: number, accepted: number): void {
    const { progress } = this;
    progress.acceptedPredictionTokens = (progress.acceptedPredictionTokens ?? 0) + accepted;
    progress.rejectedPredictionTokens = (progress.rejectedPredictionTokens ?? 0) + verified - accepted;
  }

  private recordPrompt(cachedTokens: number, partedAt: number | undefined, now: number): void {
    const { metrics, progress } = this;
    this.firstTokenAt = now;
    progress.cachedTokens = cachedTokens;
    progress.partedAt = partedAt;
    progress.promptMs = now - (this.startedAt ?? this.acceptedAt);
    const computed = this.generation.prompt.tokens.length - cachedTokens;
    metrics.cachedTokens.inc(cachedTokens);
    metrics.promptTokens.inc(computed);
    metrics.promptSeconds.inc(progress.promptMs / 1000);
    metrics.promptSpeed.set((1000 * computed) / progress.promptMs);
    metrics.firstTokenSeconds.observe((now - (this.generation.arrivedAt ?? this.acceptedAt)) / 1000);
  }

  private recordGeneration(): void {
    const { metrics, progress } = this;
    metrics.generationSeconds.inc(progress.generationMs / 1000);
    metrics.recordLength(this.generation.prompt.tokens.length + this.generated.length);
    metrics.draftedTokens.inc(progress.draftedTokens);
    metrics.acceptedDraftTokens.inc(progress.acceptedDraftTokens);
    if (progress.generationMs > 0)
      metrics.generationSpeed.set((1000 * (this.generated.length - 1)) / progress.generationMs);
  }
}
