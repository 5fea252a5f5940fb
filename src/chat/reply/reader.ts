import type { Parsed } from "../native/protocol.ts";
import { StopStrings } from "./stop-strings.ts";
import { type Field, Transcript } from "./transcript.ts";

/** llama.cpp's parser for one reply. */
export interface Parser {
  /** Only these end a run of free text. */
  markers: string[];
  prefilled: Parsed;
  /** Reads the whole reply so far. Undefined when it does not fit the format. */
  parse(text: string, partial: boolean): Promise<Parsed | undefined>;
  release(): void;
}

// A parse rereads the whole reply, so each token earns the right to reread some characters. Counting tokens and
// not time makes the events a function of the tokens alone.
const CREDIT_PER_TOKEN = 1024;
const SAVED_PARSES = 16;

/**
 * Sorts a reply's text into reasoning, content and tool calls. Free text, which is most of a reply, goes straight
 * to its field; the parser is asked only from a marker until the reply is in free text again.
 */
export class ReplyReader {
  readonly transcript: Transcript;
  reasoningTokens = 0;
  private readonly markers: StopStrings;
  private inside?: Field;
  private text = "";
  /** How much of `text` the transcript accounts for. */
  private told = 0;
  private tokens = 0;
  private credit = 0;

  /** Without a parser the whole reply is content. */
  constructor(private readonly parser?: Parser) {
    this.transcript = new Transcript(parser?.prefilled);
    this.markers = new StopStrings(parser?.markers ?? []);
    this.inside = parser ? undefined : "content";
  }

  /** Takes one token's text. Returns a promise, to be awaited before the next, only when it asks the parser. */
  push(piece: string): Promise<unknown> | undefined {
    this.tokens++;
    this.text += piece;
    this.credit = Math.min(this.credit + CREDIT_PER_TOKEN, SAVED_PARSES * (this.text.length + CREDIT_PER_TOKEN));
    if (this.inside) this.passOn(this.inside, piece);
    if (this.inside || piece === "" || this.credit < this.text.length) return undefined;
    this.credit -= this.text.length;
    return this.parse(true);
  }

  /** Takes the last text. Whatever the parser can make nothing of is passed on as it is, so that nothing is lost. */
  async end(piece: string): Promise<void> {
    this.text += piece;
    if (this.inside) this.passOn(this.inside, piece);
    if (this.inside === "content" && this.told === this.text.length) return;
    const field = this.inside ?? "content";
    const untold = this.text.slice(this.told);
    const parsed = await this.parse(false);
    const unread = parsed ? (parsed.unread ?? "") : untold;
    const lost = unread.length < untold.length ? unread : untold;
    if (lost.trim() !== "") this.transcript.append(field, lost);
  }

  private passOn(field: Field, piece: string): void {
    const { text, stop } = this.markers.push(piece);
    this.transcript.append(field, text);
    this.told += text.length;
    if (field === "reasoning") this.reasoningTokens = this.tokens;
    if (stop !== undefined) this.inside = undefined;
  }

  private async parse(partial: boolean): Promise<Parsed | undefined> {
    const parsed = await this.parser?.parse(this.text, partial);
    if (!parsed) return undefined;
    if (this.transcript.extend(parsed, partial) || parsed.inside) {
      this.told = this.text.length;
      if (parsed.reasoning !== "" && parsed.content === "" && parsed.toolCalls.length === 0) {
        this.reasoningTokens = this.tokens;
      }
    }
    this.inside = parsed.inside;
    return parsed;
  }
}
