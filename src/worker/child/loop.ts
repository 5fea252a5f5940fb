import type { Generation } from "../../inference/generation.ts";
import type { SlotStatus } from "../../inference/inference.ts";

/** What keeps a loaded model busy. The front sends each kind of loop its own kind of work only. */
export abstract class Loop {
  private wakeUp = () => {};

  /** Runs steps for ever. It rejects when the device fails, after which the process is of no use. */
  abstract run(): Promise<never>;
  abstract cancel(id: number): void;
  abstract slots(): SlotStatus[];

  submit(_id: number, _generation: Generation, _generated: number[]): void {
    throw new Error("this model does not generate");
  }

  embed(_id: number, _inputs: number[][]): Promise<Float32Array[]> {
    throw new Error("this model does not embed");
  }

  eraseCache(): number | Promise<number> {
    return 0;
  }

  async flush(_milliseconds: number): Promise<void> {}

  /** Lets messages in and out between steps. */
  protected breathe(): Promise<void> {
    return new Promise((resolve) => setImmediate(resolve));
  }

  /** Waits for `wake` or for a time, and returns whether it was woken. */
  protected sleep(milliseconds?: number): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = milliseconds === undefined ? undefined : setTimeout(resolve, milliseconds, false);
      this.wakeUp = () => {
        clearTimeout(timer);
        resolve(true);
      };
    });
  }

  protected wake(): void {
    this.wakeUp();
  }
}

/** The device gave NaN or infinite numbers for these requests. Nothing that it holds can be trusted any more. */
export class BrokenLogits extends Error {
  constructor(readonly culprits: number[]) {
    super("the device computed numbers that are not finite");
  }
}
