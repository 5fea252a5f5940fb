/** A stream that may be a terminal. */
export interface Output {
  isTTY?: boolean;
  write(text: string): unknown;
}

/**
 * Text with its control characters made visible, but for line ends and tabs. Each is replaced by itself, so an
 * escape sequence is harmless however a stream splits it.
 */
export function inert(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, (control) => {
    if (control === "\r") return "";
    return control < " " ? String.fromCharCode(0x2400 + control.charCodeAt(0)) : "\ufffd";
  });
}

/** Writes answers to one stream, and everything else, dimmed, to the other. */
export class Screen {
  /** The stream whose last line is unfinished. */
  private midLine?: Output;
  private last?: "answer" | "reasoning";

  constructor(
    private readonly answers: Output,
    private readonly asides: Output,
    private readonly dims = Boolean(asides.isTTY) && !process.env.NO_COLOR && process.env.TERM !== "dumb",
  ) {}

  answer(text: string): void {
    if (this.last === "reasoning") {
      this.endLine();
      this.asides.write("\n");
    }
    this.last = "answer";
    this.write(this.answers, text);
  }

  reasoning(text: string): void {
    if (this.last === "answer") this.endLine();
    this.last = "reasoning";
    this.write(this.asides, text);
  }

  /** A line of its own. */
  note(text: string): void {
    this.endLine();
    this.write(this.asides, `${text}\n`);
  }

  endLine(): void {
    this.midLine?.write("\n");
    this.midLine = undefined;
    this.last = undefined;
  }

  private write(output: Output, text: string): void {
    const safe = inert(text);
    if (safe === "") return;
    output.write(output === this.asides && this.dims ? `\x1b[2m${safe}\x1b[22m` : safe);
    this.midLine = safe.endsWith("\n") ? undefined : output;
  }
}
