import PQueue from "p-queue";
import type { Generation, Run } from "../../common/inference/generation.ts";
import { Metrics } from "../../common/inference/metrics.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { messageOf, RequestError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { probeSplit } from "../probes/split-probe.ts";
import { chooseTargets, sameTarget } from "../routing/targets.ts";
import type { Supervisor } from "../supervisor/supervisor.ts";
import { handOver } from "./hand-over.ts";
import type { SuperviseLater } from "./supervise.ts";

/** What the prompt device did for one request. */
export interface Prefilled {
  /** For the reply's header. */
  note: string;
  tokens: number;
  milliseconds: number;
}

/** Computes long prompts on `--prefill-device`, and hands their state to the worker that decodes. */
export class SplitRoute {
  private readonly source: Promise<Supervisor | undefined>;
  /** By the decoding worker's device. */
  private readonly agreements = new Map<string, Promise<boolean>>();
  private readonly stopped = new AbortController();
  /** One prompt at a time, so that none pushes another out of the pool before it has been handed over. */
  private readonly queue = new PQueue({ concurrency: 1 });

  /** Starts the second worker and the probe in the background. */
  constructor(
    private readonly settings: ModelSettings & Required<Pick<ModelSettings, "prefill">>,
    first: Supervisor,
    supervise: SuperviseLater,
    private readonly metrics: Pick<Metrics, "workerRestarts">,
  ) {
    this.source = this.start(first, supervise).catch((error) => this.giveUp(error));
    void this.agreesWith(first);
  }

  /** Gives nothing if the decoder is to compute the whole prompt itself. It never rejects. */
  async prefill(
    decoder: Supervisor,
    { prompt, cachePrompt, cacheSalt, adapterScales }: Generation,
    signal: AbortSignal,
  ): Promise<Prefilled | undefined> {
    const { length } = prompt.tokens;
    const suits = cachePrompt && prompt.images.length === 0 && length < decoder.facts.contextSize;
    // This queue has no limit of its own, so further requests skip it and wait in the decoder's.
    const full = this.queue.size + this.queue.pending >= this.settings.parallel;
    if (!suits || length < this.settings.prefill.minTokens || full) return undefined;
    const [source, agrees] = await Promise.all([this.source, this.agreesWith(decoder)]);
    const failed = { note: `the split route to ${this.settings.prefill.device} failed`, tokens: 0, milliseconds: 0 };
    if (!source || !agrees || (adapterScales && !source.facts.scalesAdapters)) return failed;

    // A partial micro-batch would slow the prompt device down, and the last token is always computed again.
    const batch = source.plan.settings.microBatchSize;
    const tokens = prompt.tokens.slice(0, batch * Math.floor((length - 1) / batch));
    const prefix = { tokens, cacheSalt, adapterScales };
    const turn = this.queue.add(async () => {
      const began = performance.now();
      const lack = await decoder.call("lack", prefix);
      if (!lack || lack.blocks.length === 0 || length - lack.known < this.settings.prefill.minTokens) return undefined;
      const handed = await handOver({ source, decoder }, prefix, lack, signal);
      return { note: `prompt on ${source.facts.device}`, tokens: handed, milliseconds: performance.now() - began };
    });
    return turn.catch((error) => {
      const requestsOwn = signal.aborted || (error instanceof RequestError && error.failure === "invalid");
      if (!requestsOwn) log.warn(`a prompt falls back from the split route: ${messageOf(error)}`);
      return failed;
    });
  }

  async eraseCache(): Promise<void> {
    await (await this.source)?.eraseCache("all").catch(() => {});
  }

  async stop(): Promise<void> {
    this.stopped.abort();
    await (await this.source)?.stop();
  }

  private async start(first: Supervisor, supervise: SuperviseLater): Promise<Supervisor> {
    const settings: ModelSettings = {
      ...this.settings,
      ...{ device: this.settings.prefill.device, runtime: undefined, rpc: [], projector: undefined },
      // State is handed over as blocks of the prompt cache, so that cache is on, but too small to keep any.
      ...{ parallel: 1, cacheRam: 1, cacheDisk: 0 },
    };
    const elsewhere = (await chooseTargets(settings)).filter(
      (target) => target.deviceNames || !sameTarget(target, first.target),
    );
    if (elsewhere.length === 0) throw new Error("it is the device that decodes");
    // Only this worker's restarts go into the server's metrics. Otherwise each prompt would be counted twice.
    const metrics = Object.assign(new Metrics(), { workerRestarts: this.metrics.workerRestarts });
    return supervise(settings, elsewhere, { metrics, signal: this.stopped.signal });
  }

  private agreesWith(decoder: Supervisor): Promise<boolean> {
    const { device } = decoder.facts;
    const agreement = this.agreements.get(device) ?? this.probe(decoder);
    this.agreements.set(device, agreement);
    return agreement;
  }

  private async probe(decoder: Supervisor): Promise<boolean> {
    const source = await this.source;
    if (!source) return false;
    try {
      const difference = await probeSplit(
        { source, decoder },
        source.plan.settings.microBatchSize,
        this.stopped.signal,
      );
      const agreement = `log-probabilities agree within ${difference.toFixed(3)}`;
      log.info(`long prompts go to ${source.facts.device} and then to ${decoder.facts.device}: ${agreement}`);
      return true;
    } catch (error) {
      this.giveUp(error);
      if (this.agreements.size === 1) await source.stop();
      return false;
    }
  }

  private giveUp(error: unknown): undefined {
    if (this.stopped.signal.aborted) return;
    log.warn(
      `--prefill-device ${this.settings.prefill.device} is not used, and prompts stay where they decode: ${messageOf(error)}`,
    );
  }
}

/** The decoder reports handed-over tokens as cached. This run counts them and their time as computed. */
export function counting(run: Run, { tokens, milliseconds }: Prefilled): Run {
  return {
    id: run.id,
    route: run.route,
    get progress() {
      const { cachedTokens, promptMs } = run.progress;
      return { ...run.progress, cachedTokens: Math.max(0, cachedTokens - tokens), promptMs: promptMs + milliseconds };
    },
    [Symbol.asyncIterator]: () => run[Symbol.asyncIterator](),
  };
}
