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
    // Without `MALLOC_ARENA_MAX`, each thread keeps a heap of its own. The child's output is not logged, because
    // llama.cpp's messages can quote a prompt.
    super(command, { environment: { GGML_NO_BACKTRACE: "1", MALLOC_ARENA_MAX: "2" }, logs: false });
  }
}

/** The child that runs llama.cpp's templates and parsers. It is started by the first call, and again after a crash. */
export class ChatProcess {
  private readonly usual = new Restartable(() => {
    const child = this.start();
    // The part in brackets is llama.cpp's own message. It is left out because it can quote a prompt.
    void child.ended.then((cause) => this.stopped || log.warn(`replacing the chat process: ${cause.split(" (")[0]}`));
    return child;
  });
  /** A second process retries the calls that a crash interrupted, so that new calls need not wait for them. */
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
    // The answer crosses a process boundary as JSON, so the compiler cannot know its type.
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
      // A call that timed out is retried too, since the whole process may have been stalled. The pause queues it behind
      // the other interrupted calls.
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
