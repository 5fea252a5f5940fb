import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { ReasoningTags } from "./prompt/steering.ts";

/** Reasoning is in a loop once it ends in one passage, repeated at least this often and over this many tokens. */
const LEAST_REPEATS = 4;
const LEAST_TOKENS = 1024;
const LONGEST_PASSAGE = 2048;
/** A search tries each length of passage, so one is made only after this many new tokens. */
const SEARCH_INTERVAL = 64;

/** Follows a reply's tokens, to notice reasoning that repeats itself exactly and so would never end. */
export class LoopWatch {
  private inside: boolean;
  private sinceTag: number[] = [];
  private searched = 0;

  constructor(
    private readonly tags: ReasoningTags,
    private readonly vocabulary: Vocabulary,
  ) {
    this.inside = tags.prefill.length > 0;
  }

  /** Returns whether the reasoning should be closed after this token. */
  push(token: number): boolean {
    const tokens = this.sinceTag;
    tokens.push(token);
    const justWritten = (tag: number[]) => tag.at(-1) === token && Bun.deepEquals(tokens.slice(-tag.length), tag);
    if ((this.inside ? this.tags.ends : this.tags.starts).some(justWritten)) {
      [this.inside, this.sinceTag, this.searched] = [!this.inside, [], 0];
      return false;
    }
    if (!this.inside || tokens.length < Math.max(LEAST_TOKENS, this.searched + SEARCH_INTERVAL)) return false;
    // Reasoning is not closed in the middle of a character.
    if (this.vocabulary.text(tokens.slice(-4)).endsWith("\uFFFD")) return false;
    this.searched = tokens.length;
    return endsInLoop(tokens);
  }
}

function endsInLoop(tokens: number[]): boolean {
  const last = tokens.length - 1;
  for (let length = 1; length <= Math.min(LONGEST_PASSAGE, tokens.length / LEAST_REPEATS); length++) {
    const needed = Math.max(LEAST_TOKENS, LEAST_REPEATS * length) - length;
    let matched = 0;
    while (matched < needed && tokens[last - matched] === tokens[last - matched - length]) matched++;
    if (matched === needed) return true;
  }
  return false;
}
