import { RequestError } from "../../support/errors.ts";
import { log } from "../../support/log.ts";
import { Connection, type Outcome } from "./connection.ts";
import type { Methods } from "./protocol.ts";

const TIMEOUT_MS = 30_000;

/** The chat process, started by the first call and again after a fault. */
export class ChatProcess {
  private connection?: Connection;
  private retries: Promise<unknown> = Promise.resolve();
  private stopped = false;

  constructor(
    private readonly command: string[],
    private readonly timeoutMs = TIMEOUT_MS,
  ) {}

  /** Rejects with a `Refusal` when llama.cpp throws, and a `RequestError` when this very call kills the process. */
  async call<Method extends keyof Methods>(
    method: Method,
    request: Methods[Method]["request"],
  ): Promise<Methods[Method]["answer"]> {
    // The native JSON reader refuses half a surrogate pair, which a client's cut-off string can hold.
    const json = JSON.stringify(request, (_, value) => (typeof value === "string" ? value.toWellFormed() : value));
    await this.retries;
    let outcome = await this.attempt(method, json);
    // A process that stood still may have timed out any call, so that one too gets its turn alone.
    if (outcome.kind !== "answered") outcome = await this.retryAlone(method, json);
    if (outcome.kind === "answered") return JSON.parse(outcome.json);
    const fault = outcome.kind === "hung" ? `ran for over ${this.timeoutMs / 1000} s` : "crashed";
    log.warn(`the chat process ${fault} in a ${method} call, and is replaced`);
    throw new RequestError("internal", `the chat template or its parser ${fault} on this request`);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.connection?.close();
  }

  /** Calls that a fault caught go again one at a time, which tells the culprit from the bystanders. */
  private retryAlone(method: string, json: string): Promise<Outcome> {
    const outcome = this.retries.then(() => this.attempt(method, json));
    this.retries = outcome.catch(() => {});
    return outcome;
  }

  private attempt(method: string, json: string): Promise<Outcome> {
    if (this.stopped) throw new RequestError("unavailable", "the model is being unloaded");
    if (!this.connection?.alive) this.connection = new Connection(this.command);
    return this.connection.call(method, json, this.timeoutMs);
  }
}
