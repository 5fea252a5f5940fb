/** Text that is safe to pass on, and the stop string that came right after it, if one did. */
export interface Scanned {
  text: string;
  stop?: string;
}

/** Finds the first of some strings in a stream of text, and holds back whatever may be the beginning of one. */
export class StopStrings {
  private readonly stops: string[];
  private readonly initials: Set<string>;
  private held = "";

  constructor(stops: readonly string[]) {
    // If two stop strings end at the same place, the longer has to win, so that no part of it reaches the client.
    this.stops = stops.filter((stop) => stop !== "" && stop.isWellFormed()).sort((a, b) => b.length - a.length);
    this.initials = new Set(this.stops.map((stop) => stop.charAt(0)));
  }

  push(piece: string): Scanned {
    if (this.stops.length === 0) return { text: piece };
    const text = this.held + piece;
    const found = this.firstToEnd(text);
    const safe = found?.start ?? this.firstPossibleStart(text);
    this.held = found ? "" : text.slice(safe);
    return { text: text.slice(0, safe), stop: found?.stop };
  }

  /** Returns the text that was held back, once it is known not to begin a stop string. */
  flush(): string {
    const text = this.held;
    this.held = "";
    return text;
  }

  private firstToEnd(text: string): { stop: string; start: number } | undefined {
    let first: { stop: string; start: number } | undefined;
    for (const stop of this.stops) {
      const start = text.indexOf(stop);
      if (start >= 0 && (!first || start + stop.length < first.start + first.stop.length)) first = { stop, start };
    }
    return first;
  }

  private firstPossibleStart(text: string): number {
    for (let start = 0; start < text.length; start++) {
      if (!this.initials.has(text.charAt(start))) continue;
      const tail = text.slice(start);
      if (this.stops.some((stop) => stop.startsWith(tail))) return start;
    }
    return text.length;
  }
}
