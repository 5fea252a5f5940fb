import type { LoadSpec } from "../../common/protocol/load.ts";
import type { TrialChunk, TrialFacts } from "../../common/protocol/worker.ts";
import { loadFailure, WorkerProcess } from "./process.ts";

/** A worker that computes the batches it is given and returns their whole outputs. It is not replaced if it fails. */
export class Trial implements AsyncDisposable {
  private constructor(
    private readonly worker: WorkerProcess,
    readonly facts: TrialFacts,
    private readonly watchdogSeconds: number,
  ) {}

  /** `rows` is the most outputs that one batch will ask for. */
  static async open(spec: LoadSpec, rows: number): Promise<Trial> {
    const worker = new WorkerProcess(spec.target);
    try {
      const seconds = spec.settings.watchdogSeconds;
      return new Trial(
        worker,
        await worker.loading(seconds, worker.main.call("openTrial", { ...spec, rows })),
        seconds,
      );
    } catch (error) {
      await worker.kill();
      throw loadFailure(error, spec.target, `loading ${spec.model.path}`);
    }
  }

  tokenize(text: string, special = false): Promise<number[]> {
    return this.worker.within(this.watchdogSeconds, this.worker.main.call("trialTokens", { text, special }));
  }

  /** Computes one batch, within `--watchdog`, and returns each chunk's rows. */
  compute(chunks: TrialChunk[]): Promise<Float32Array[]> {
    return this.worker.within(this.watchdogSeconds, this.worker.main.call("trialBatch", chunks));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.worker.kill();
  }
}
