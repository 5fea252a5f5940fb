import { LRUCache } from "lru-cache";
import type { Prompt, PromptPart, Tokenizing } from "../../common/inference/generation.ts";
import { precededBy } from "../../common/inference/prompt.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { contentKey } from "../../common/support/hash.ts";
import { MiB } from "../../common/support/units.ts";

type Tokenize = (parts: PromptPart[], addSpecial: boolean, start?: number) => Promise<Prompt>;

const CAPACITY = 16 * MiB;
const BYTES_PER_ENTRY = 256;

interface Ends {
  /** The end-of-turn tokens, such as `<|im_end|>`, before which a text can be cut without changing its tokens. */
  tokens: Set<number>;
  /** Finds the spellings of those tokens in a text. */
  places: RegExp;
}

/** A prompt's text up to a token that ends a turn. The key stands for that text, all before it, and the salt. */
interface Turn {
  key: string;
  /** The part in which it ends, and the offset in that part's text. */
  part: number;
  end: number;
}

/**
 * Keeps the tokens of a conversation's finished turns, so that a request's tokenizing takes as long as its new text.
 * A tokenizer never merges across a control token, so the turns' tokens, put together, are those of the whole prompt.
 */
export class TurnCache {
  private readonly tokensByKey = new LRUCache<string, Int32Array>({
    maxSize: CAPACITY,
    sizeCalculation: (tokens) => tokens.byteLength + BYTES_PER_ENTRY,
  });
  private ends?: Ends;
  /** Counts the calls of `clear`, so that a text that was being tokenized during one is not kept after it. */
  private clearings = 0;

  constructor(
    private readonly vocabulary: Vocabulary,
    private readonly tokenizeAnew: Tokenize,
  ) {}

  async tokenize(parts: PromptPart[], addSpecial: boolean, { start = 0, cacheSalt }: Tokenizing): Promise<Prompt> {
    const { clearings } = this;
    this.ends ??= await this.findEnds();
    const turns = turnsOf(parts, this.ends, JSON.stringify([cacheSalt, addSpecial]));
    const known: Int32Array[] = [];
    for (const { key } of turns) {
      const tokens = this.tokensByKey.get(key);
      if (!tokens) break;
      known.push(tokens);
    }
    const last = turns[known.length - 1];
    const before = Array.from(new Int32Array(Bun.concatArrayBuffers(known)));
    const isFramed = addSpecial && !last;
    const rest = await this.tokenizeAnew(last ? partsAfter(parts, last) : parts, isFramed, start + before.length);
    if (clearings === this.clearings) this.keep(turns.slice(known.length), rest, this.ends, isFramed);
    return precededBy(before, rest);
  }

  clear(): void {
    this.tokensByKey.clear();
    this.clearings++;
  }

  /** Cuts a newly tokenized text before each end-of-turn token, and stores each piece under its turn's key. */
  private keep(turns: Turn[], { tokens, images }: Prompt, ends: Ends, isFramed: boolean): void {
    // An end-of-turn token that opens the text ends no turn of it. So the search starts after the text's first token,
    // which is the second if the tokenizer has put the model's start token before it.
    const first = isFramed && this.vocabulary.table.adds.bos ? 2 : 1;
    const cuts: number[] = [];
    for (let index = first; index < (images[0]?.start ?? tokens.length); index++) {
      if (ends.tokens.has(tokens[index] ?? -1)) cuts.push(index);
    }
    // A few vocabularies can also make an end-of-turn token by merging ordinary text. The cuts then do not match the turns.
    if (cuts.length !== turns.length) return;
    for (const [index, { key }] of turns.entries()) {
      this.tokensByKey.set(key, Int32Array.from(tokens.slice(cuts[index - 1] ?? 0, cuts[index])));
    }
  }

  private async findEnds(): Promise<Ends> {
    const { vocabulary } = this;
    const { adds } = vocabulary.table;
    const added = vocabulary.tokensWhere((token) => vocabulary.isAdded(token));
    const spellings = added.map((token) => vocabulary.text([token]));
    const tokens = new Set<number>();
    // Some tokenizers append a token to every text. It would land between the turns, so their texts are never cut.
    for (const token of adds.eos || adds.sep ? [] : added) {
      if (!vocabulary.isEnd(token) || !vocabulary.isControl(token)) continue;
      if (standsAlone(vocabulary.text([token]), spellings) && (await this.cutsCleanly(token))) tokens.add(token);
    }
    const pattern = [...tokens].map((token) => RegExp.escape(vocabulary.text([token]))).join("|");
    return { tokens, places: new RegExp(pattern || "(?!)", "g") };
  }

  /**
   * Whether a sample text that is cut before `token` gives the same tokens as the whole. It may not: some tokens swallow
   * the white space before them, and some tokenizers begin every text with a space.
   */
  private async cutsCleanly(token: number): Promise<boolean> {
    const tokensOf = async (text: string) =>
      (await this.tokenizeAnew([{ kind: "text", text, special: true }], false)).tokens;
    const [before, after] = ["a \n ", `${this.vocabulary.text([token])} b`];
    const [first, second, whole] = await Promise.all([tokensOf(before), tokensOf(after), tokensOf(before + after)]);
    return second[0] === token && Bun.deepEquals([...first, ...second], whole);
  }
}

/** Whether no other token's spelling can overlap this one in a text, so that it always becomes its token. */
function standsAlone(spelling: string, all: string[]): boolean {
  const runsInto = (first: string, second: string) =>
    [...Array(first.length).keys()].some((at) => at > 0 && second.startsWith(first.slice(at, at + second.length)));
  const others = all.toSpliced(all.indexOf(spelling), 1).filter(Boolean);
  const overlaps = (other: string) =>
    other.startsWith(spelling) || runsInto(other, spelling) || runsInto(spelling, other);
  return spelling !== "" && !runsInto(spelling, spelling) && !others.some(overlaps);
}

/** The finished turns before the first image, whose tokens only the worker can place. */
function turnsOf(parts: PromptPart[], ends: Ends, firstKey: string): Turn[] {
  const turns: Turn[] = [];
  let key = firstKey;
  for (const [index, part] of parts.entries()) {
    if (part.kind !== "text") break;
    let start = 0;
    for (const { index: end } of part.special ? part.text.matchAll(ends.places) : []) {
      if (index + end === 0) continue;
      key = contentKey(key, "turn", part.text.slice(start, end));
      turns.push({ key, part: index, end });
      start = end;
    }
    key = contentKey(key, `rest ${part.special}`, part.text.slice(start));
  }
  return turns;
}

function partsAfter(parts: PromptPart[], { part, end }: Turn): PromptPart[] {
  const [first, ...later] = parts.slice(part);
  return first?.kind === "text" ? [{ ...first, text: first.text.slice(end) }, ...later] : later;
}
