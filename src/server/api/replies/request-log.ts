import type { Route } from "../../../common/inference/generation.ts";
import { RequestError } from "../../../common/support/errors.ts";
import type { ReplyEvent } from "../../chat/types.ts";
import type { RecentRequest } from "../../web/activity.ts";
import type { Caller } from "../http/keys.ts";
import { PerCaller } from "../http/per-caller.ts";
import type { Accepted } from "./job.ts";
import { timingsOf } from "./timings.ts";

export const RECENT_REQUESTS = 100;

type Entry = Omit<RecentRequest, "id">;

/** The latest of some requests, and the tokens of them all. */
export class RequestList {
  readonly totals = { generated_tokens: 0, prompt_tokens: 0, cached_tokens: 0 };
  private readonly entries: Entry[] = [];
  private count = 0;

  /**
   * Newest first. Each list numbers its own entries, because gaps in shared numbers would reveal how many requests
   * other keys made.
   */
  get recent(): RecentRequest[] {
    return this.entries.map((entry, index) => ({ id: this.count - index, ...entry }));
  }

  add(entry: Entry): void {
    this.count++;
    this.entries.unshift(entry);
    this.entries.splice(RECENT_REQUESTS);
  }
}

/** The latest requests for a model's work: of all clients, and of each key. */
export class RequestLog {
  readonly all = new RequestList();
  readonly own = new PerCaller(() => new RequestList());

  begin(path: string, arrivedAt: number, caller?: Caller): LoggedRequest {
    const entry: Entry = { time: Date.now(), path, state: "waiting", generated_tokens: 0 };
    return new LoggedRequest(entry, arrivedAt, this.all, this.own.of(caller));
  }
}

/** Keeps one entry up to date. Of several choices, all count as generated and the first gives the other figures. */
export class LoggedRequest {
  /** From its arrival until its model was ready. */
  loadMs = 0;
  private field?: string;
  private listed = false;

  constructor(
    private readonly entry: Entry,
    private readonly arrivedAt: number,
    private readonly all: RequestList,
    private readonly own: RequestList,
  ) {}

  /** Shows it among the recent requests. */
  list(): void {
    if (!this.listed) for (const list of [this.all, this.own]) list.add(this.entry);
    this.listed = true;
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

  /** Records the size of a request that generates nothing, such as an embedding. */
  count(promptTokens: number): void {
    this.entry.prompt_tokens = promptTokens;
  }

  observe(event: ReplyEvent, choice: number): void {
    const { entry } = this;
    const { totals } = this.own;
    const before = entry.generated_tokens;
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
      totals.cached_tokens += event.usage.cachedTokens;
      totals.prompt_tokens += event.usage.promptTokens - event.usage.cachedTokens;
    }
    totals.generated_tokens += entry.generated_tokens - before;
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
