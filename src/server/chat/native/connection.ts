import type { Caller } from "../../../common/ipc/calls.ts";
import { Child } from "../../../common/ipc/child.ts";
import { JSON_TEXT } from "../../../common/ipc/frames.ts";
import { inPlainWords } from "../../../common/support/cpp-errors.ts";
import { UserError } from "../../../common/support/errors.ts";
import { Refusal } from "./protocol.ts";

/** One life of the chat process. */
export class Connection extends Child {
  private readonly caller: Caller<Record<string, (request: unknown) => unknown>> = this.connect({
    encoding: JSON_TEXT,
  });

  constructor(command: string[]) {
    // Each thread would otherwise keep a heap of its own. What llama.cpp prints can quote a prompt.
    super(command, { environment: { GGML_NO_BACKTRACE: "1", MALLOC_ARENA_MAX: "2" }, logs: false });
  }

  /** Rejects with a `Refusal`, or a `ChildLost`. A call that takes longer than `timeoutMs` ends the process. */
  async call(method: string, request: unknown, timeoutMs: number): Promise<unknown> {
    let hung = false;
    const timer = setTimeout(() => {
      hung = true;
      void this.kill(HUNG);
    }, timeoutMs);
    try {
      return await this.caller.call(method, request);
    } catch (error) {
      // A process that stood still times out any call, so this one too is tried again, but behind the bystanders.
      if (hung) await Bun.sleep(1);
      throw error instanceof UserError ? new Refusal(inPlainWords(error.message)) : error;
    } finally {
      clearTimeout(timer);
    }
  }
}

/** The cause of the end of a process that took too long. */
export const HUNG = "it hung";
