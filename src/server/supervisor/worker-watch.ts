import { COMPILE_ALLOWANCE, type Watch, Watchdog } from "../../common/ipc/watchdog.ts";
import type { WorkerEvent, WorkerProcess } from "./process.ts";

/** An image's tile is one native call, which on a CPU can take as long as many steps. */
const ENCODER_ALLOWANCE = 3;

const LONGEST_PING_MS = 30_000;

export interface Watched {
  seconds: number;
  /** Whether the device compiles kernels. */
  compiles: boolean;
  /** Whether steps are due, apart from calls. */
  hasWork(): boolean;
  /** Whether a request has not ended yet. */
  isOpen(id: number): boolean;
  onStall(seconds: number): void;
}

/** Watches each thread of one worker that makes native calls, since any can hang while the others work. */
export class WorkerWatch {
  private readonly steps: Watchdog;
  private readonly tokenizer: Watchdog;
  private readonly encoder: Watchdog;
  private readonly pings?: Timer;
  /** The request whose tile the latest step waited for. */
  private encoding?: number;

  constructor({ main, tokenizer }: Pick<WorkerProcess, "main" | "tokenizer">, watched: Watched) {
    const { seconds, compiles, hasWork, isOpen } = watched;
    const onStall = (stalled: number) => {
      this.stop();
      watched.onStall(stalled);
    };
    const watch = (busy: Watch["busy"], more?: Partial<Watch>) =>
      new Watchdog(seconds, { busy, allowance: () => (compiles ? COMPILE_ALLOWANCE : 1), onStall, ...more });
    this.steps = watch(() => hasWork() || main.busy);
    this.tokenizer = watch(() => tokenizer.busy);
    // An image's encoding goes on after its client has left, so its time is added up over all who wait for it.
    this.encoder = watch(() => this.encoding !== undefined && isOpen(this.encoding), {
      allowance: () => ENCODER_ALLOWANCE,
      cumulative: true,
    });
    main.onAnswer = () => this.steps.progress();
    tokenizer.onAnswer = () => this.tokenizer.progress();

    // An idle worker still saves prompts and compiles kernels. It is sent a ping, so that the watchdog notices if it hangs.
    const ping = () => hasWork() || main.busy || main.call("slots", undefined).catch(() => {});
    if (seconds > 0) this.pings = setInterval(ping, Math.min(1000 * seconds, LONGEST_PING_MS)).unref();
  }

  receive(event: WorkerEvent): void {
    if (event.type === "warm") this.steps.progress();
    if (event.type !== "step") return;
    this.steps.progress(event.milliseconds);
    if (!event.tile) return;
    this.encoding = event.tile.placed ? undefined : event.tile.id;
    if (event.tile.placed) this.encoder.progress();
  }

  stop(): void {
    for (const watchdog of [this.steps, this.tokenizer, this.encoder]) watchdog.stop();
    clearInterval(this.pings);
  }
}
