import { LIMITS } from "../limits.ts";

/** One server-sent event without a name. */
export function dataFrame(data: object): string {
  return `data: ${JSON.stringify(data)}\n\n`;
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
