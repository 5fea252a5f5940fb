import { LIMITS } from "../limits.ts";

/** JSON that stays one line for Python's clients, whose `splitlines` also breaks at these three characters. */
export function oneLineJson(data: object): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(data).replace(/[\u0085\u2028\u2029]/g, escaped);
}

/** One server-sent event without a name. */
export function dataFrame(data: object): string {
  return `data: ${oneLineJson(data)}\n\n`;
}

/** One server-sent event, named after its `type`. */
export function namedFrame<Data extends { type: string }>(data: Data): string {
  return `event: ${data.type}\n${dataFrame(data)}`;
}

/** A frame that clients skip. */
export const COMMENT_FRAME = ": \n\n";

/**
 * A response that is written to without waiting for its reader, so that a slow client holds no slot and no model.
 * What is unread waits here, up to a limit.
 */
export class EventStream {
  readonly response: Response;
  private unsent = "";
  private closed = false;
  private wake?: () => void;

  constructor(contentType = "text/event-stream") {
    const body = new ReadableStream<Uint8Array>(
      { pull: (controller) => this.pull(controller), cancel: () => this.close("") },
      { highWaterMark: 0 },
    );
    const headers = { "content-type": contentType, "cache-control": "no-cache", "x-accel-buffering": "no" };
    this.response = new Response(body, { headers });
  }

  /** Whether the client has left more unread than the limit allows. */
  get overflowing(): boolean {
    return this.unsent.length > LIMITS.unreadBytes;
  }

  write(frames: string): void {
    if (this.closed || frames === "") return;
    this.unsent += frames;
    this.wake?.();
  }

  close(lastFrames: string): void {
    this.write(lastFrames);
    this.closed = true;
    this.wake?.();
  }

  private async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    if (this.unsent === "" && !this.closed) {
      await new Promise<void>((resolve) => {
        this.wake = resolve;
      });
    }
    if (this.unsent !== "") controller.enqueue(Buffer.from(this.unsent));
    this.unsent = "";
    if (this.closed) controller.close();
  }
}
