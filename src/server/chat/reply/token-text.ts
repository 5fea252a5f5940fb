import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import { type Scanned, StopStrings } from "./stop-strings.ts";

/** Turns a reply's tokens into whole characters, up to a stop string. Invalid bytes become U+FFFD. */
export class TokenText {
  private readonly decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  private readonly stops: StopStrings;

  /** Control tokens are hidden, except the `preserved` ones. */
  constructor(
    private readonly vocabulary: Vocabulary,
    private readonly preserved: ReadonlySet<number>,
    stops: readonly string[],
  ) {
    this.stops = new StopStrings(stops);
  }

  push(token: number): Scanned {
    const { vocabulary } = this;
    if ((vocabulary.isControl(token) || vocabulary.isEnd(token)) && !this.preserved.has(token)) return { text: "" };
    return this.stops.push(this.decoder.decode(vocabulary.bytes(token), { stream: true }));
  }

  /** What was held back when the tokens ran out. */
  end(): Scanned {
    const last = this.stops.push(this.decoder.decode());
    return { text: last.text + this.stops.flush(), stop: last.stop };
  }
}
