import { Watchdog } from "./watchdog.ts";

/** A process that can be ended: a `Child`, or something that wraps one. */
export interface Killable {
  readonly alive: boolean;
  readonly ended: Promise<unknown>;
  kill(cause?: string): Promise<unknown>;
}

export interface Deadline {
  /** How long the child may make no progress. 0 sets no limit. */
  seconds: number;
  /** A change in this value counts as progress. Without it, only the answer does. */
  activity?(): string;
  /** Ends the child at once. */
  signal?: AbortSignal;
  /** Is called if it was this deadline that ended the child. */
  onMissed?(): void;
}

/**
 * Waits for a child's answer. A native call cannot be interrupted, so a child that misses the deadline is killed, which
 * fails its open calls with `ChildLost`.
 */
export async function within<T>(child: Pick<Killable, "kill">, deadline: Deadline, answer: Promise<T>): Promise<T> {
  const { seconds, activity, signal, onMissed } = deadline;
  const cancel = () => void child.kill();
  signal?.addEventListener("abort", cancel);
  if (signal?.aborted) cancel();
  const watchdog = new Watchdog(seconds, {
    activity,
    onStall() {
      onMissed?.();
      void child.kill(`it made no progress for ${seconds} s`);
    },
  });
  try {
    return await answer;
  } finally {
    watchdog.stop();
    signal?.removeEventListener("abort", cancel);
  }
}

/** A child that starts when it is first needed, and again when it is needed after it has ended. */
export class Restartable<Running extends Killable> implements AsyncDisposable {
  private starting?: Promise<Running>;

  /** `current` is a child that has been started already. */
  constructor(
    private readonly start: (signal?: AbortSignal) => Running | Promise<Running>,
    private current?: Running,
  ) {}

  /** Callers that come during a start share it, and so its signal. */
  async get(signal?: AbortSignal): Promise<Running> {
    if (this.current?.alive) return this.current;
    this.starting ??= this.restart(signal).finally(() => {
      this.starting = undefined;
    });
    return this.starting;
  }

  /** Ends the child, or the one that is starting. A later `get` starts another. */
  async kill(): Promise<void> {
    await this.starting?.catch(() => {});
    await this.current?.kill();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.kill();
  }

  private async restart(signal?: AbortSignal): Promise<Running> {
    // The memory of the one before has to be free first.
    await this.current?.ended;
    this.current = await this.start(signal);
    return this.current;
  }
}
