import { messageOf } from "../../../../common/support/errors.ts";
import { find, setText } from "../dom.ts";

/**
 * Tracks the writes to the browser's storage that are running or have failed. If storage is blocked or full, the chat
 * still works, but the page shows a warning and asks before the tab closes.
 */
export class Unsaved {
  private readonly strip = find("unsaved", HTMLElement);
  private readonly failed = new Map<string, { cause: string; write: () => Promise<unknown> }>();
  private writing = 0;

  constructor() {
    find("save-again", HTMLButtonElement).onclick = () => this.retry();
    window.addEventListener("beforeunload", (event) => {
      if (this.writing > 0 || this.failed.size > 0) event.preventDefault();
    });
  }

  /** Returns whether `write` worked. It replaces any failed write for `subject`, so it must include that one's data. */
  async attempt(subject: string, write: () => Promise<unknown>): Promise<boolean> {
    this.writing++;
    try {
      await write();
      this.failed.delete(subject);
      return true;
    } catch (error) {
      const full = error instanceof DOMException && error.name === "QuotaExceededError";
      this.failed.set(subject, { cause: full ? "its storage is full" : messageOf(error), write });
      return false;
    } finally {
      this.writing--;
      this.show();
    }
  }

  /** Drops the failed write of a subject that no longer needs to be stored. */
  forget(subject: string): void {
    this.failed.delete(subject);
    this.show();
  }

  retry(): void {
    for (const [subject, { write }] of this.failed) void this.attempt(subject, write);
  }

  private show(): void {
    const [first] = this.failed.values();
    this.strip.hidden = !first;
    if (first) setText(find("unsaved-cause", HTMLElement), first.cause.replace(/\.$/, ""));
  }
}
