import type { Sequence } from "./sequence.ts";

/** llama.cpp plans its buffers anew at each change of adapters, so a turn lasts this many decode steps. */
const TURN_STEPS = 16;

/** This many tokens of a prompt take about as long as a decode step. */
const TOKENS_A_STEP = 32;

/** A batch has one set of LoRA scales, so requests with different ones take turns. */
export class AdapterTurns {
  private current?: string;
  private spent = 0;

  /** Those of `running` whose turn it is. The next turn goes to the adapters that were served longest ago. */
  select(running: readonly Sequence[]): readonly Sequence[] {
    const others = running.filter(({ request }) => request.adapters !== this.current);
    if (others.length === 0) return running;
    if (others.length === running.length || this.spent >= TURN_STEPS) {
      this.current = others.reduce((a, b) => (b.servedAt < a.servedAt ? b : a)).request.adapters;
      this.spent = 0;
    }
    return running.filter(({ request }) => request.adapters === this.current);
  }

  /** Counts a step of so many tokens against the turn. */
  spend(tokens: number): void {
    this.spent += 1 + Math.floor(tokens / TOKENS_A_STEP);
  }
}
