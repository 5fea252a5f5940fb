import { Child } from "../../../common/ipc/child.ts";
import { JSON_TEXT } from "../../../common/ipc/frames.ts";
import { Restartable, within } from "../../../common/ipc/restartable.ts";
import { RetriedCalls } from "../../../common/ipc/retried-calls.ts";
import { inPlainWords } from "../../../common/support/cpp-errors.ts";
import { RequestError, UserError } from "../../../common/support/errors.ts";
import { log } from "../../../common/support/log.ts";
import { type Methods, Refusal } from "./protocol.ts";

const TIMEOUT_MS = 30_000;

class ChatChild extends Child {
  readonly caller = this.connect<Record<string, (request: unknown) => unknown>>({ encoding: JSON_TEXT });
  hung = false;

  constructor(command: string[]) {
    // Each thread would otherwise keep a heap of its own. What llama.cpp prints can quote a prompt.
    super(command, { environment: { GGML_NO_BACKTRACE: "1", MALLOC_ARENA_MAX: "2" }, logs: false });
  }
}

/** The chat process, started by the first call and again after a fault. */
export class ChatProcess {
  private readonly usual = new Restartable(() => {
    const child = this.start();
    // llama.cpp's own words, in brackets, can quote a prompt.
    void child.ended.then((cause) => this.stopped || log.warn(`replacing the chat process: ${cause.split(" (")[0]}`));
    return child;
  });
  /** Takes the calls that a fault caught. A process is cheap, and new calls then need not wait for those. */
  private readonly spare = new Restartable(() => {
    void this.calls.settled().then(() => this.spare.kill());
    return this.start();
  });
  private readonly calls: RetriedCalls<ChatChild> = new RetriedCalls({
    usual: () => this.usual.get(),
    spare: () => this.spare.get(),
    blame: (_, child) => this.blame(child),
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
    // Types end at the process boundary.
    return (await this.calls.ask((child) => this.ask(child, method, request))) as Methods[Method]["answer"];
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await Promise.all([this.usual.kill(), this.spare.kill()]);
  }

  private start(): ChatChild {
    if (this.stopped) throw new RequestError("unavailable", "the model is being unloaded");
    return new ChatChild(this.command);
  }

  private async ask(child: ChatChild, method: string, request: unknown): Promise<unknown> {
    let late = false;
    const onMissed = () => {
      late = child.hung = true;
    };
    try {
      return await within(child, { seconds: this.timeoutMs / 1000, onMissed }, child.caller.call(method, request));
    } catch (error) {
      // The late call is tried again too, since the whole process may have stood still. It lets the others go first.
      if (late) await Bun.sleep(1);
      throw error instanceof UserError ? new Refusal(inPlainWords(error.message)) : error;
    }
  }

  private blame({ hung }: ChatChild): RequestError {
    const fault = hung ? `ran for over ${this.timeoutMs / 1000} s` : "crashed";
    log.warn(`the chat process ${fault} twice in one call, whose request fails`);
    return new RequestError("internal", `the chat template or its parser ${fault} on this request`);
  }
}
