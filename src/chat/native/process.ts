import { RequestError } from "../../support/errors.ts";
import { log } from "../../support/log.ts";
import { type CallResult, Connection } from "./connection.ts";
import type { Methods } from "./protocol.ts";

const TIMEOUT_MS = 30_000;

/** The chat process, started by the first call and again after a fault. */
export class ChatProcess {
  private readonly connections: { shared?: Connection; spare?: Connection } = {};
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
    let result = await this.attempt("shared", method, json);
    // A process that stood still times out any call, so that one too is tried again, behind the bystanders.
    if (result.kind === "hung") await Bun.sleep(1);
    if (result.kind !== "answered") result = await this.retryAlone(method, json);
    if (result.kind === "answered") return JSON.parse(result.json);
    const fault = result.kind === "hung" ? `ran for over ${this.timeoutMs / 1000} s` : "crashed";
    log.warn(`the chat process ${fault} in a ${method} call, and is replaced`);
    throw new RequestError("internal", `the chat template or its parser ${fault} on this request`);
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all([this.connections.shared?.close(), this.connections.spare?.close()]);
  }

  /**
   * Calls that a fault caught go again one at a time, which tells the culprit from the bystanders. They do so in a
   * spare process, so that new calls neither wait nor are caught.
   */
  private retryAlone(method: string, json: string): Promise<CallResult> {
    const result = this.retries.then(() => this.attempt("spare", method, json));
    const closeIfLast = () => (this.retries === done ? this.connections.spare?.close() : undefined);
    const done: Promise<unknown> = result.then(closeIfLast, closeIfLast);
    this.retries = done;
    return result;
  }

  private attempt(which: "shared" | "spare", method: string, json: string): Promise<CallResult> {
    if (this.stopped) throw new RequestError("unavailable", "the model is being unloaded");
    const current = this.connections[which];
    const connection = current?.alive ? current : new Connection(this.command);
    this.connections[which] = connection;
    return connection.call(method, json, this.timeoutMs);
  }
}
