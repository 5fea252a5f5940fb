import type { ReplyEvent } from "../../chat/types.ts";
import type { Route } from "../../inference/generation.ts";
import { RequestError } from "../../support/errors.ts";
import type { RecentRequest } from "../../web/activity.ts";
import type { Accepted } from "./job.ts";
import { timingsOf } from "./timings.ts";

export const RECENT_REQUESTS = 100;

/** The latest requests for text, of all clients. */
export class RequestLog {
  readonly recent: RecentRequest[] = [];

  begin(path: string, arrivedAt: number): LoggedRequest {
    const id = (this.recent[0]?.id ?? 0) + 1;
    const entry: RecentRequest = { id, time: Date.now(), path, state: "waiting", generated_tokens: 0 };
    this.recent.unshift(entry);
    this.recent.splice(RECENT_REQUESTS);
    return new LoggedRequest(entry, arrivedAt);
  }
}

/** Keeps one entry up to date. Of several choices, all count as generated and the first gives the other figures. */
export class LoggedRequest {
  constructor(
    private readonly entry: RecentRequest,
    private readonly arrivedAt: number,
  ) {}

  accept({ lease, replies: [reply] }: Accepted): void {
    this.route(lease.name, reply?.route);
    this.entry.prompt_tokens = reply?.prompt.tokens.length || undefined;
  }

  route(model: string, route?: Route): void {
    this.entry.model = model;
    this.entry.route = route && { device: route.device, reason: route.reason, class: route.requestClass };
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

  /** Keeps the kind of failure alone, since its message may quote the request. */
  fail(error: unknown): void {
    this.entry.state = "failed";
    this.entry.failure = error instanceof RequestError ? error.failure : "internal";
  }
}
