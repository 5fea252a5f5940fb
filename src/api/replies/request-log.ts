import type { ReplyEvent } from "../../chat/types.ts";
import type { Route } from "../../inference/generation.ts";
import { RequestError } from "../../support/errors.ts";
import type { RecentRequest } from "../../web/activity.ts";
import type { Accepted } from "./job.ts";
import { timingsOf } from "./timings.ts";

export const RECENT_REQUESTS = 100;

/** The latest requests for a model's work, of all clients. */
export class RequestLog {
  readonly recent: RecentRequest[] = [];

  begin(path: string, arrivedAt: number): LoggedRequest {
    const entry: RecentRequest = { id: 0, time: Date.now(), path, state: "waiting", generated_tokens: 0 };
    return new LoggedRequest(entry, arrivedAt, () => {
      entry.id = (this.recent[0]?.id ?? 0) + 1;
      this.recent.unshift(entry);
      this.recent.splice(RECENT_REQUESTS);
    });
  }
}

/** Keeps one entry up to date. Of several choices, all count as generated and the first gives the other figures. */
export class LoggedRequest {
  /** From its arrival until its model was ready. */
  loadMs = 0;
  private field?: string;

  constructor(
    private readonly entry: RecentRequest,
    private readonly arrivedAt: number,
    private readonly insert: () => void,
  ) {}

  /** Shows it among the recent requests. */
  list(): void {
    if (this.entry.id === 0) this.insert();
  }

  use(model: string): void {
    this.entry.model = model;
    this.loadMs = performance.now() - this.arrivedAt;
  }

  accept({ replies: [reply] }: Accepted): void {
    this.route(reply?.route);
    this.entry.prompt_tokens = reply?.prompt.tokens.length || undefined;
  }

  route(route?: Route): void {
    this.entry.route = route && { device: route.device, reason: route.reason, class: route.requestClass };
  }

  /** For a request that only reads. */
  count(promptTokens: number): void {
    this.entry.prompt_tokens = promptTokens;
  }

  observe(event: ReplyEvent, choice: number): void {
    const { entry } = this;
    if (event.type === "tokens") {
      if (entry.state === "waiting") entry.state = "generating";
      entry.first_token_ms ??= performance.now() - this.arrivedAt;
      entry.generated_tokens += event.tokens.length;
    } else if (event.type === "finish" && choice === 0) {
      // An outside server gives its counts only at the end.
      entry.prompt_tokens ??= event.usage.promptTokens;
      entry.generated_tokens ||= event.usage.generatedTokens;
      entry.cached_tokens = event.usage.cachedTokens;
      entry.tokens_per_second = timingsOf(event.usage).predicted_per_second || undefined;
    }
  }

  end(state: "done" | "cancelled"): void {
    this.entry.state = state;
  }

  /** Keeps the kind of failure and the outermost field alone, since the rest may quote the request. */
  fail(error: unknown): void {
    if (this.entry.state === "cancelled") return;
    this.entry.state = "failed";
    this.entry.failure = error instanceof RequestError ? error.failure : "internal";
    this.field = error instanceof RequestError ? error.field?.split(/[.[]/)[0] : undefined;
  }

  /** Its line in the server's log. */
  line(method: string, status: number): string {
    const { path, state, failure, model, prompt_tokens: prompt, cached_tokens: cached, ...entry } = this.entry;
    const facts = [
      model,
      state === "cancelled" && state,
      failure && [failure, this.field].filter(Boolean).join(" "),
      prompt && `${prompt} tokens in${cached ? ` (${cached} cached)` : ""}`,
      entry.generated_tokens && `${entry.generated_tokens} out`,
      entry.tokens_per_second && `${entry.tokens_per_second.toFixed(1)} tok/s`,
      `${Math.round(performance.now() - this.arrivedAt)} ms`,
    ];
    return `${new Date(entry.time).toISOString()} ${method} ${path.slice(0, 200)} ${status}: ${facts.filter(Boolean).join(", ")}`;
  }
}
