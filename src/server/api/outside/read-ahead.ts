import { RequestError } from "../../../common/support/errors.ts";
import { LIMITS } from "../limits.ts";

/** How long a client may go without reading once its unread bytes have reached the limit. */
const STALL_MS = 10_000;

/**
 * A response's body that buffers what its client has not read yet, so that a slow client does not keep a model busy.
 * When the buffer is full, the writer waits and does not fail, since a file may be larger than the buffer.
 */
export class ReadAhead {
  readonly body: ReadableStream<Uint8Array>;
  private readonly unread: Uint8Array[] = [];
  private unreadBytes = 0;
  private end?: (controller: ReadableStreamDefaultController<Uint8Array>) => void;
  private wakeReader?: () => void;
  private wakeWriter?: () => void;

  constructor(private readonly stallMs = STALL_MS) {
    this.body = new ReadableStream<Uint8Array>({ pull: (controller) => this.pull(controller) }, { highWaterMark: 0 });
  }

  /** Rejects if the client has stopped reading. */
  async write(bytes: Uint8Array): Promise<void> {
    while (this.unreadBytes > LIMITS.unreadBytes) await this.untilRead();
    this.add(bytes);
  }

  close(last = ""): void {
    this.add(Buffer.from(last));
    this.end = (controller) => controller.close();
    this.wakeReader?.();
  }

  /** Breaks the connection, which is the only way to say that a body of unknown format is not whole. */
  abort(error: unknown): void {
    this.end = (controller) => controller.error(error);
    this.wakeReader?.();
  }

  private add(bytes: Uint8Array): void {
    if (bytes.length === 0) return;
    this.unread.push(bytes);
    this.unreadBytes += bytes.length;
    this.wakeReader?.();
  }

  private async untilRead(): Promise<void> {
    const { promise, resolve, reject } = Promise.withResolvers<void>();
    const stalled = () => reject(new RequestError("unavailable", "the client stopped reading the stream"));
    const timer = setTimeout(stalled, this.stallMs);
    this.wakeWriter = resolve;
    await promise.finally(() => clearTimeout(timer));
  }

  private async pull(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
    if (this.unread.length === 0 && !this.end) {
      await new Promise<void>((resolve) => {
        this.wakeReader = resolve;
      });
    }
    const bytes = this.unread.shift();
    if (!bytes) return this.end?.(controller);
    controller.enqueue(bytes);
    this.unreadBytes -= bytes.length;
    this.wakeWriter?.();
  }
}
