import type { Generation } from "../../common/inference/generation.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { Output } from "../../common/protocol/worker.ts";
import type { ActiveRequest } from "./active-request.ts";

type Progress = Pick<ActiveRequest, "generation" | "generated">;

/** Keeps generations within their slot's share of a divided context, and tells when one needs more. */
export class ShareLimit {
  constructor(
    private readonly share: number,
    private readonly vocabulary: Pick<Vocabulary, "isEnd">,
    readonly onOutgrown: () => void,
  ) {}

  /** The generation as the worker may run it, or nothing if there is no room for another token. */
  fit({ generation, generated }: Progress): Generation | undefined {
    const room = this.share - generation.prompt.tokens.length;
    return room > generated.length ? { ...generation, maxTokens: Math.min(generation.maxTokens, room) } : undefined;
  }

  /** Whether it is only the share that makes this output the last. */
  cutsShort({ generation, generated }: Progress, { tokens, finished }: Output): boolean {
    const ends = !generation.forced && tokens.some(({ token }) => this.vocabulary.isEnd(token));
    return finished && !ends && generated.length + tokens.length < generation.maxTokens;
  }
}
