import { createInterface } from "node:readline";

const CTRL_C = "\x03";

/** Reads messages from the terminal, with line editing and a history. */
export class Keyboard {
  private history: string[] = [];
  private typedAhead = "";

  /** The next message, or nothing after Ctrl-D. A pasted block is one message, and a final `\` continues the line. */
  read(signal: AbortSignal): Promise<string | undefined> {
    const { promise, resolve } = Promise.withResolvers<string | undefined>();
    const input = process.stdin;
    const output = process.stdout.isTTY && !process.stderr.isTTY ? process.stdout : process.stderr;
    const editor = createInterface({ input, output, signal, history: this.history, historySize: 1000 });
    let lines: string[] = [];
    let settling: Timer | undefined;
    const ask = () => {
      editor.setPrompt(lines.length > 0 ? "  " : "> ");
      editor.prompt(true);
    };

    editor.on("history", (history) => {
      this.history = history;
    });
    editor.on("line", (line) => {
      lines.push(line);
      editor.setPrompt("");
      clearTimeout(settling);
      // The lines of a paste come together, faster than anyone types.
      settling = setTimeout(() => {
        if (editor.line !== "") return;
        if (!line.endsWith("\\")) return resolve(lines.join("\n"));
        lines.splice(-1, 1, line.slice(0, -1));
        ask();
      }, 20);
    });
    editor.on("SIGINT", () => {
      if (lines.length === 0 && editor.line === "") output.write("(Ctrl-D leaves)\n");
      lines = [];
      editor.write(null, { ctrl: true, name: "e" });
      editor.write(null, { ctrl: true, name: "u" });
      ask();
    });
    editor.on("close", () => resolve(undefined));
    ask();
    editor.write(this.typedAhead);
    this.typedAhead = "";
    return promise.finally(() => editor.close());
  }

  /**
   * Runs `work` with a signal that Ctrl-C aborts. The terminal is raw meanwhile, so that the key is not a SIGINT to
   * the model's processes, and what else is typed waits for the next prompt instead of landing in the reply.
   */
  async untilInterrupted<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const interruption = new AbortController();
    const listen = (keys: Buffer) => {
      if (keys.includes(CTRL_C)) interruption.abort();
      else this.typedAhead += Bun.stripANSI(keys.toString()).replace(/[\r\n\t]+/g, " ");
    };
    process.stdin.setRawMode(true).on("data", listen).resume();
    try {
      return await work(interruption.signal);
    } finally {
      process.stdin.off("data", listen).setRawMode(false).pause();
      this.typedAhead = afterErasures(this.typedAhead);
    }
  }
}

function afterErasures(typed: string): string {
  const kept: string[] = [];
  for (const key of typed) {
    if (key === "\x7f") kept.pop();
    else if (key >= " ") kept.push(key);
  }
  return kept.join("").trimStart();
}
