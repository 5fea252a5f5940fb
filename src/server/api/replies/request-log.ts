import type { Route } from "../../../common/inference/generation.ts";
import { RequestError } from "../../../common/support/errors.ts";
import type { ReplyEvent } from "../../chat/types.ts";
import type { UsageRow } from "../../keys/usage.ts";
import type { RecentRequest } from "../../web/activity.ts";
import { partingText } from "../../web/parting.ts";
import { BudgetSpent, HttpError, NoRoute } from "../http/errors.ts";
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
    const key = caller?.named?.name;
    const entry: Entry = { time: Date.now(), path: path.slice(0, 200), key, state: "waiting", generated_tokens: 0 };
    return new LoggedRequest(entry, arrivedAt, this.all, this.own.of(caller));
  }
}

/** Keeps one entry up to date. Of several choices, all count as generated and the first gives the other figures. */
export class LoggedRequest {
  /** From its arrival until its model was ready. */
  loadMs = 0;
  private field?: string;
  private listed = false;
  private hadModel = false;
  /** The events of an outside server's reply. Each stands for a token if that server gives no count in the end. */
  private relayed = 0;
  /** The prompts of all the choices that have finished. */
  private prompts?: { computed: number; cached: number };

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

  /** What it cost, if a named key sent it and a model worked on it. */
  get cost(): Omit<UsageRow, "day"> | undefined {
    const { key, model, state, prompt_tokens: prompt = 0 } = this.entry;
    const generated_tokens = this.entry.generated_tokens || this.relayed;
    if (!key || !model || !this.hadModel || !this.listed) return undefined;
    if (state !== "done" && generated_tokens === 0) return undefined;
    // A reply that was cut short has not said how much of its prompt was cached, so all of it counts.
    const { computed, cached } = this.prompts ?? { computed: prompt, cached: 0 };
    return { key, model, requests: 1, prompt_tokens: computed, cached_tokens: cached, generated_tokens };
  }

  /** Names the model that it waits for, which may have to load first. */
  expect(model?: string): void {
    this.entry.model = model;
  }

  use(model: string): void {
    this.hadModel = true;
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

  /** Records a finished request that generates nothing, such as an embedding. */
  count(promptTokens: number): void {
    this.entry.prompt_tokens = promptTokens;
    this.end("done");
    this.list();
  }

  /** Notes that a piece of the reply has come, with this many `events` whose tokens are not known. */
  relay(events: number): void {
    const { entry } = this;
    if (entry.state === "waiting") entry.state = "generating";
    entry.first_token_ms ??= performance.now() - this.arrivedAt;
    this.relayed += events;
  }

  observe(event: ReplyEvent, choice: number): void {
    const { entry } = this;
    const { totals } = this.own;
    const before = entry.generated_tokens;
    if (event.type === "tokens") {
      this.relay(event.tokens.length === 0 ? 1 : 0);
      entry.generated_tokens += event.tokens.length;
    } else if (event.type === "finish" && choice === 0) {
      // An outside server gives its counts only at the end.
      entry.prompt_tokens ??= event.usage.promptTokens;
      entry.generated_tokens ||= event.usage.generatedTokens;
      entry.cached_tokens = event.usage.cachedTokens;
      const { partedAt: token, partedIn } = event.usage;
      entry.parted = token === undefined ? undefined : { token, ...partedIn };
      entry.tokens_per_second = timingsOf(event.usage).predicted_per_second || undefined;
      totals.cached_tokens += event.usage.cachedTokens;
      totals.prompt_tokens += event.usage.promptTokens - event.usage.cachedTokens;
    }
    totals.generated_tokens += entry.generated_tokens - before;
    if (event.type !== "finish") return;
    this.prompts ??= { computed: 0, cached: 0 };
    this.prompts.computed += event.usage.promptTokens - event.usage.cachedTokens;
    this.prompts.cached += event.usage.cachedTokens;
  }

  end(state: "done" | "cancelled"): void {
    this.entry.state = state;
  }

  /** Keeps the kind of failure and the outermost field alone, since the rest may quote the request. */
  fail(error: unknown): void {
    if (this.entry.state === "cancelled") return;
    this.entry.state = "failed";
    this.entry.failure = error instanceof RequestError ? error.failure : "internal";
    this.entry.refusal = refusalOf(error);
    this.field = error instanceof RequestError ? error.field?.split(/[.[]/)[0] : undefined;
  }

  /** Its line in the server's log. */
  line(method: string, status: number): string {
    const { path, state, failure, model, prompt_tokens: prompt, cached_tokens: cached, ...entry } = this.entry;
    const facts = [
      entry.key && `key ${entry.key}`,
      model,
      state === "cancelled" && state,
      failure && [failure, this.field].filter(Boolean).join(" "),
      prompt && `${prompt} tokens in${cached ? ` (${cached} cached)` : ""}`,
      entry.generated_tokens && `${entry.generated_tokens} out`,
      entry.tokens_per_second && `${entry.tokens_per_second.toFixed(1)} tok/s`,
      `${Math.round(performance.now() - this.arrivedAt)} ms`,
      partingText(entry),
    ];
    return `${new Date(entry.time).toISOString()} ${method} ${path} ${status}: ${facts.filter(Boolean).join(", ")}`;
  }
}

function refusalOf(error: unknown): RecentRequest["refusal"] {
  if (error instanceof BudgetSpent) return "budget";
  if (error instanceof NoRoute) return "route";
  if (!(error instanceof HttpError)) return undefined;
  return ({ 401: "key", 403: "forbidden", 405: "method", 413: "size" } as const)[error.status];
}
