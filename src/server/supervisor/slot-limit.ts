import type { Generation } from "../../common/inference/generation.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { Output } from "../../common/protocol/worker.ts";
import type { ActiveRequest } from "./active-request.ts";

type Progress = Pick<ActiveRequest, "generation" | "generated">;

/** Keeps generations within their slot's pool in a divided context, and tells when one needs more. */
export class SlotLimit {
  constructor(
    private readonly cells: number,
    private readonly vocabulary: Pick<Vocabulary, "isEnd">,
    readonly onOutgrown: () => void,
  ) {}

  /** The generation as the worker may run it, or nothing if there is no room for another token. */
  fit({ generation, generated }: Progress): Generation | undefined {
    const room = this.cells - generation.prompt.tokens.length;
    return room > generated.length ? { ...generation, maxTokens: Math.min(generation.maxTokens, room) } : undefined;
  }

  /** Whether this output is the last only because the slot's pool is full. */
  cutsShort({ generation, generated }: Progress, { tokens, finished }: Output): boolean {
    const ends = !generation.forced && tokens.some(({ token }) => this.vocabulary.isEnd(token));
    return finished && !ends && generated.length + tokens.length < generation.maxTokens;
  }
}
