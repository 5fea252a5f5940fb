import { RetriedCalls } from "../../../common/ipc/retried-calls.ts";
import { RequestError } from "../../../common/support/errors.ts";
import { log } from "../../../common/support/log.ts";
import { Connection, HUNG } from "./connection.ts";
import type { Methods } from "./protocol.ts";

const TIMEOUT_MS = 30_000;

/** The chat process, started by the first call and again after a fault. */
export class ChatProcess {
  private readonly connections: { usual?: Connection; spare?: Connection } = {};
  /** A second process is cheap, so new calls neither wait for second tries nor are caught by them. */
  private readonly calls = new RetriedCalls({
    usual: () => this.connection("usual"),
    spare: () => this.connection("spare"),
    blame: ({ message }) => this.blame(message),
  });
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
    const answer = await this.calls.ask((connection) => connection.call(method, request, this.timeoutMs));
    // Types end at the process boundary.
    return answer as Methods[Method]["answer"];
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all([this.connections.usual?.kill(), this.connections.spare?.kill()]);
  }

  private connection(which: "usual" | "spare"): Connection {
    if (this.stopped) throw new RequestError("unavailable", "the model is being unloaded");
    const current = this.connections[which];
    if (current?.alive) return current;
    const connection = new Connection(this.command);
    this.connections[which] = connection;
    if (which === "spare") void this.calls.settled().then(() => connection.kill());
    else void connection.ended.then((cause) => this.report(cause));
    return connection;
  }

  private report(cause: string): void {
    // llama.cpp's own words, in brackets, can quote a prompt.
    if (!this.stopped) log.warn(`replacing the chat process: ${cause.split(" (")[0]}`);
  }

  private blame(cause: string): RequestError {
    const fault = cause === HUNG ? `ran for over ${this.timeoutMs / 1000} s` : "crashed";
    log.warn(`the chat process ${fault} twice in one call, whose request fails`);
    return new RequestError("internal", `the chat template or its parser ${fault} on this request`);
  }
}
