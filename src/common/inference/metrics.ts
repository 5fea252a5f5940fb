import { Counter, Gauge, Histogram, Registry } from "prom-client";

/** The server's series. Those named `llamacpp:*` mean what they mean in llama-server. */
export class Metrics {
  readonly registry = new Registry();

  readonly promptTokens = this.counter("llamacpp:prompt_tokens_total", "Prompt tokens computed");
  readonly promptSeconds = this.counter("llamacpp:prompt_seconds_total", "Time from admission to first token");
  readonly generatedTokens = this.counter("llamacpp:tokens_predicted_total", "Tokens generated");
  readonly generationSeconds = this.counter("llamacpp:tokens_predicted_seconds_total", "Time from first to last token");
  readonly steps = this.counter("llamacpp:n_decode_total", "Steps computed");
  readonly promptSpeed = this.gauge("llamacpp:prompt_tokens_seconds", "Prompt tokens a second, latest request");
  readonly generationSpeed = this.gauge("llamacpp:predicted_tokens_seconds", "Tokens a second, latest request");
  readonly running = this.gauge("llamacpp:requests_processing", "Requests running");
  readonly queued = this.gauge("llamacpp:requests_deferred", "Requests waiting for a slot");
  readonly drafts = this.counter("llamacpp:spec_decode_num_drafts_total", "Drafts verified");
  private readonly longest = this.counter("llamacpp:n_tokens_max", "The most tokens that one request has held");
  private readonly busySlots = this.gauge("llamacpp:n_busy_slots_per_decode", "Requests running in a step, on average");

  readonly cachedTokens = this.counter("engine_cached_tokens_total", "Prompt tokens reused instead of computed");
  readonly restoredTokens = this.counter("engine_restored_tokens_total", "Reused tokens that came from RAM or disk");
  readonly aheadTokens = this.counter("engine_ahead_tokens_total", "Prompt tokens computed before they were asked for");
  readonly draftedTokens = this.counter("engine_drafted_tokens_total", "Draft tokens proposed");
  readonly acceptedDraftTokens = this.counter("engine_accepted_draft_tokens_total", "Draft tokens accepted");
  readonly preemptions = this.counter("engine_preemptions_total", "Requests set aside because the KV pool was full");
  readonly rejections = this.counter("engine_rejected_requests_total", "Requests refused because the queue was full");
  readonly coldShapes = this.counter("engine_cold_shapes_total", "Batch shapes first met while serving");
  readonly workerRestarts = this.counter("engine_worker_restarts_total", "Workers replaced after a fault");
  readonly keyRequests = this.counter("engine_key_requests_total", "Requests of a named key", ["key", "model"]);
  readonly keyTokens = this.counter("engine_key_tokens_total", "Tokens of a named key", ["key", "model", "kind"]);
  readonly usedCells = this.gauge("engine_kv_cells_used", "KV cells in use, cached prompts included");
  readonly totalCells = this.gauge("engine_kv_cells", "KV cells in all");
  readonly warmProgress = this.gauge("engine_warm_progress", "Share of the shape set that is warm");
  readonly firstTokenSeconds = this.histogram("engine_first_token_seconds", "Time from arrival to first token");
  readonly stepSeconds = this.histogram("engine_step_seconds", "Time of one step");

  private readonly totals = { steps: 0, busySlots: 0, longest: 0 };

  constructor() {
    this.twin("llamacpp:prompt_tokens_cached_total", this.cachedTokens);
    this.twin("llamacpp:spec_decode_num_draft_tokens_total", this.draftedTokens);
    this.twin("llamacpp:spec_decode_num_accepted_tokens_total", this.acceptedDraftTokens);
  }

  recordStep(milliseconds: number, running: number): void {
    this.steps.inc();
    this.stepSeconds.observe(milliseconds / 1000);
    this.totals.busySlots += running;
    this.busySlots.set(this.totals.busySlots / ++this.totals.steps);
  }

  recordLength(tokens: number): void {
    this.longest.inc(Math.max(0, tokens - this.totals.longest));
    this.totals.longest = Math.max(tokens, this.totals.longest);
  }

  /** llama-server's name for a series that has one of ours. */
  private twin(name: string, original: Counter): void {
    const counter = new Counter({
      name,
      help: "llama-server's name for one of the engine_ series",
      registers: [this.registry],
      async collect() {
        const [{ value } = { value: 0 }] = (await original.get()).values;
        counter.reset();
        counter.inc(value);
      },
    });
  }

  private counter(name: string, help: string, labelNames: string[] = []): Counter {
    return new Counter({ name, help, labelNames, registers: [this.registry] });
  }

  private gauge(name: string, help: string): Gauge {
    return new Gauge({ name, help, registers: [this.registry] });
  }

  private histogram(name: string, help: string): Histogram {
    const buckets = [0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
    return new Histogram({ name, help, buckets, registers: [this.registry] });
  }
}
