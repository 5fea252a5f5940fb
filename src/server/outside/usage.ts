import type { Metrics } from "../../common/inference/metrics.ts";
import type { Usage } from "../chat/types.ts";

/** The counts are at one end of a reply, so this much of each is kept. */
const KEPT = 4096;

/** What an outside server's reply cost, as far as it says. It reads a reply in passing, without parsing it. */
export class UsageMeter {
  private readonly sentAt = performance.now();
  private firstAt?: number;
  private head = "";
  private tail = "";

  constructor(
    private readonly metrics: Metrics,
    private readonly arrivedAt = performance.now(),
  ) {}

  add(text: string): void {
    this.firstAt ??= performance.now();
    if (this.head.length < KEPT) this.head += text.slice(0, KEPT);
    this.tail = (this.tail + text).slice(-KEPT);
  }

  /** Gives the reply's cost, and adds it to the server's series. */
  end(): Usage {
    const { metrics, sentAt, firstAt = performance.now() } = this;
    const { promptTokens, cachedTokens, generatedTokens } = this.tokens();
    const usage = {
      // Some servers leave the cached tokens out of the prompt's count, which must not make the rest negative.
      promptTokens: promptTokens < cachedTokens ? promptTokens + cachedTokens : promptTokens,
      cachedTokens,
      generatedTokens,
      reasoningTokens: this.count("reasoning_tokens") ?? 0,
      promptMs: this.count("prompt_ms") ?? firstAt - sentAt,
      generationMs: this.count("predicted_ms") ?? performance.now() - firstAt,
      draftedTokens: this.count("draft_n") ?? 0,
      acceptedDraftTokens: this.count("draft_n_accepted") ?? 0,
    };
    metrics.promptTokens.inc(usage.promptTokens - cachedTokens);
    metrics.cachedTokens.inc(cachedTokens);
    metrics.generatedTokens.inc(usage.generatedTokens);
    metrics.promptSeconds.inc(usage.promptMs / 1000);
    metrics.generationSeconds.inc(usage.generationMs / 1000);
    if (usage.generatedTokens > 0) metrics.firstTokenSeconds.observe((firstAt - this.arrivedAt) / 1000);
    return usage;
  }

  /** The counts under the names of chat completions, of Responses and Messages, or of llama-server's timings. */
  private tokens(): Pick<Usage, "promptTokens" | "cachedTokens" | "generatedTokens"> {
    // Messages counts these apart from `input_tokens`.
    const cacheRead = this.count("cache_read_input_tokens");
    const cachedTokens = this.count("cached_tokens") ?? this.count("cache_n") ?? cacheRead ?? 0;
    const output = this.count("output_tokens");
    // A route that only counts a prompt also answers with `input_tokens`, and has computed none of them.
    const input = output === undefined ? undefined : (this.count("input_tokens") ?? 0) + (cacheRead ?? 0);
    return {
      promptTokens: this.count("prompt_tokens") ?? input ?? cachedTokens + (this.count("prompt_n") ?? 0),
      cachedTokens,
      generatedTokens: this.count("completion_tokens") ?? output ?? this.count("predicted_n") ?? 0,
    };
  }

  // A quote inside a JSON string is escaped, so a model's own text cannot pass for a field.
  private count(field: string): number | undefined {
    const pattern = RegExp(`[{,]\\s*"${field}":\\s*(\\d{1,12}(?:\\.\\d+)?)`, "g");
    const last = [...`${this.head} ${this.tail}`.matchAll(pattern)].at(-1);
    return last && Number(last[1]);
  }
}
