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

  readonly cachedTokens = this.counter("engine_cached_tokens_total", "Prompt tokens reused instead of computed");
  readonly restoredTokens = this.counter("engine_restored_tokens_total", "Reused tokens that came from RAM or disk");
  readonly draftedTokens = this.counter("engine_drafted_tokens_total", "Draft tokens proposed");
  readonly acceptedDraftTokens = this.counter("engine_accepted_draft_tokens_total", "Draft tokens accepted");
  readonly preemptions = this.counter("engine_preemptions_total", "Requests set aside because the KV pool was full");
  readonly rejections = this.counter("engine_rejected_requests_total", "Requests refused because the queue was full");
  readonly coldShapes = this.counter("engine_cold_shapes_total", "Batch shapes first met while serving");
  readonly workerRestarts = this.counter("engine_worker_restarts_total", "Workers replaced after a fault");
  readonly usedCells = this.gauge("engine_kv_cells_used", "KV cells in use, cached prompts included");
  readonly totalCells = this.gauge("engine_kv_cells", "KV cells in all");
  readonly warmProgress = this.gauge("engine_warm_progress", "Share of the shape set that is warm");
  readonly firstTokenSeconds = this.histogram("engine_first_token_seconds", "Time from arrival to first token");
  readonly stepSeconds = this.histogram("engine_step_seconds", "Time of one step");

  private counter(name: string, help: string): Counter {
    return new Counter({ name, help, registers: [this.registry] });
  }

  private gauge(name: string, help: string): Gauge {
    return new Gauge({ name, help, registers: [this.registry] });
  }

  private histogram(name: string, help: string): Histogram {
    const buckets = [0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60];
    return new Histogram({ name, help, buckets, registers: [this.registry] });
  }
}
