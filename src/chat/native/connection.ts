import { Refusal } from "./protocol.ts";

/** What became of a call. `lost` is a call whose process ended, perhaps through another call's fault. */
export type CallResult = { kind: "answered"; json: string } | { kind: "lost" } | { kind: "hung" };

/** One life of the chat process. */
export class Connection {
  private readonly child: Bun.Subprocess<"pipe", "pipe", "ignore">;
  private readonly pending = new Map<number, PromiseWithResolvers<CallResult>>();
  private calls = 0;
  alive = true;

  constructor(command: string[]) {
    // An abort would otherwise start a debugger, and each thread would keep a heap of its own.
    const env = { ...process.env, GGML_NO_BACKTRACE: "1", MALLOC_ARENA_MAX: "2" };
    this.child = Bun.spawn(command, { env, stdin: "pipe", stdout: "pipe", stderr: "ignore" });
    const close = () => this.close();
    void this.listen().then(close, close);
  }

  /** Rejects with a `Refusal`. A call that takes longer than `timeoutMs` ends the process. */
  async call(method: string, json: string, timeoutMs: number): Promise<CallResult> {
    const id = this.calls++;
    const result = Promise.withResolvers<CallResult>();
    this.pending.set(id, result);
    const timer = setTimeout(() => {
      result.resolve({ kind: "hung" });
      void this.close();
    }, timeoutMs);
    this.send(`${id} ${method} ${json}\n`).catch(() => this.close());
    try {
      return await result.promise;
    } finally {
      clearTimeout(timer);
      this.pending.delete(id);
    }
  }

  async close(): Promise<void> {
    this.alive = false;
    this.child.kill("SIGKILL");
    for (const result of this.pending.values()) result.resolve({ kind: "lost" });
    await this.child.exited;
  }

  private async send(line: string): Promise<void> {
    await Promise.all([this.child.stdin.write(line), this.child.stdin.flush()]);
  }

  private async listen(): Promise<void> {
    const decoder = new TextDecoder();
    let unfinished = "";
    for await (const chunk of this.child.stdout) {
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const line of lines) this.receive(line);
    }
  }

  private receive(line: string): void {
    const [header = "", id, status] = line.match(/^(\d+) (ok|failed) /) ?? [];
    const result = this.pending.get(Number(id));
    const json = line.slice(header.length);
    if (status === "ok") result?.resolve({ kind: "answered", json });
    else result?.reject(new Refusal(JSON.parse(json)));
  }
}
