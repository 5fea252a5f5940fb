import type { Parsed } from "../native/protocol.ts";
import { Deltas } from "./deltas.ts";
import { Margins, type Opening } from "./margins.ts";
import { freeText, type Passage, passageOf } from "./passage.ts";

/** llama.cpp's parser for one reply. */
export interface Parser {
  /** The only strings that can end free text. */
  markers: string[];
  /** Whether the content is one JSON value. */
  jsonContent: boolean;
  prefilled: Parsed;
  /** It is absent when the prompt has already begun the content. */
  opening?: Opening;
  /** Reads the whole reply so far. Undefined when it does not fit the format. */
  parse(text: string, partial: boolean): Promise<Parsed | undefined>;
  release(): void;
}

// Each parse rereads the whole reply, so parses are rationed. A token earns credit for rereading this many characters,
// and credit for at most `SAVED_PARSES` parses can be saved up. The ration counts tokens and not time, so that the same
// tokens always give the same events.
const CREDIT_PER_TOKEN = 2048;
const SAVED_PARSES = 32;
/** How many times longer the parser takes over a character of markup than over one of a passage. */
const MARKUP_COST = 8;

/**
 * Sorts a reply's text into reasoning, content and tool calls. Passages, which are most of a reply, go straight to
 * their field. The parser is called only for the markup between them.
 */
export class ReplyReader {
  readonly deltas: Deltas;
  reasoningTokens = 0;
  private readonly margins?: Margins;
  private passage?: Passage;
  private text = "";
  /** How much of `text` the deltas account for. */
  private told = 0;
  private tokens = 0;
  private parseCost = 0;
  private credit = 0;

  /** Without a parser the whole reply is content. */
  constructor(private readonly parser?: Parser) {
    this.deltas = new Deltas(parser?.prefilled);
    this.margins = parser?.opening && new Margins(parser.opening);
    this.passage = parser ? undefined : freeText("content", []);
  }

  /**
   * Takes one token's text. If that needs the parser, it returns a promise, which must be awaited before the next
   * token.
   */
  push(piece: string): Promise<unknown> | undefined {
    this.tokens++;
    this.append(piece);
    this.credit = Math.min(this.credit, SAVED_PARSES * this.parseCost) + CREDIT_PER_TOKEN;
    if (this.passage || piece === "" || this.credit < this.parseCost) return undefined;
    this.credit -= this.parseCost;
    return this.parse(true);
  }

  /** Takes the reply's last text. Text that the parser cannot read is passed on as it is, so that nothing is lost. */
  async end(piece: string): Promise<void> {
    this.append(piece);
    const field = this.passage?.field;
    const untold = this.text.slice(this.told);
    if (field === "content" && untold === "") return;
    const parsed = await this.parse(false);
    const unread = parsed ? (parsed.unread ?? "") : untold;
    const lost = unread.length < untold.length ? unread : untold;
    if (lost.trim() !== "") this.deltas.append(field === "reasoning" ? field : "content", lost);
  }

  private append(piece: string): void {
    const { passage } = this;
    this.text += piece;
    this.parseCost += piece.length * (passage ? 1 : MARKUP_COST);
    if (!passage) return;
    const { text, read, ended } = passage.push(piece);
    this.deltas.append(passage.field, text);
    this.told += read;
    if (passage.field === "reasoning") this.reasoningTokens = this.tokens;
    if (ended) this.passage = undefined;
  }

  private async parse(partial: boolean): Promise<Parsed | undefined> {
    const { margins, parser } = this;
    const text = margins ? margins.toParse(this.text, partial) : this.text;
    const read = text === undefined ? undefined : await parser?.parse(text, partial);
    if (!read || !parser) return undefined;
    const parsed = margins && !parser.jsonContent ? margins.indented(this.text, read) : read;
    this.passage = passageOf(this.text, parsed, parser);
    if (this.deltas.extend(parsed, partial) || this.passage) {
      this.told = this.text.length;
      const thinking = parsed.reasoning !== "" && parsed.content === "" && parsed.toolCalls.length === 0;
      if (thinking) this.reasoningTokens = this.tokens;
    }
    return parsed;
  }
}
