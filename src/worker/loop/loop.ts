import type { Generation } from "../../common/inference/generation.ts";
import type { EraseScope, SlotStatus } from "../../common/inference/inference.ts";
import type { StepReport } from "../../common/protocol/worker.ts";
import type { WarmUp } from "../warmup/warm-up.ts";
import type { Outbox } from "./outbox.ts";

export interface LoopParts {
  warmUp?: WarmUp;
  outbox: Outbox;
}

/** What keeps a loaded model busy. The front sends each kind of loop its own kind of work only. */
export abstract class Loop {
  /** Ends the current `sleep`, if there is one. */
  protected wake = () => {};

  constructor(private readonly common: LoopParts) {}

  /** Runs steps. It rejects when the device fails, after which the process is of no use. */
  abstract run(): Promise<void>;
  abstract cancel(id: number): void;
  abstract slots(): SlotStatus[];

  submit(_id: number, _generation: Generation, _generated: number[]): void {
    throw new Error("this model does not generate");
  }

  embed(_id: number, _inputs: number[][]): Promise<Float32Array[]> {
    throw new Error("this model does not embed");
  }

  eraseCache(_scope: EraseScope): number | Promise<number> {
    return 0;
  }

  async flush(_milliseconds: number): Promise<void> {
    await this.common.warmUp?.saved();
  }

  protected report(load: StepReport["load"], milliseconds = 0): void {
    const nothing = { admitted: [], outputs: [], preempted: 0, restoredTokens: 0, coldShape: false };
    this.common.outbox.send({ type: "step", ...nothing, milliseconds, load });
  }

  /** Lets messages in and out between steps. */
  protected yieldToMessages(): Promise<void> {
    return new Promise((resolve) => setImmediate(resolve));
  }

  /** Waits for `wake`, or at most for a time. */
  protected sleep(milliseconds = Infinity): Promise<void> {
    return new Promise((resolve) => {
      const timer = milliseconds === Infinity ? undefined : setTimeout(resolve, milliseconds);
      this.wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}

/** Runs a step of warm-up, tells the front of the progress, and returns whether there was a step to run. */
export function runWarmUpStep({ warmUp, outbox }: LoopParts): boolean {
  if (!warmUp?.pending) return false;
  warmUp.step();
  outbox.send({ type: "warm", progress: warmUp.progress });
  return true;
}

/** The device gave NaN or infinite numbers for these requests. Nothing that it holds can be trusted any more. */
export class BrokenLogits extends Error {
  constructor(readonly culprits: number[]) {
    super("the device computed numbers that are not finite");
  }
}
