import { channel } from "node:diagnostics_channel";
import { stripVTControlCharacters } from "node:util";

/** A line of our own log or, if `model` is set, some output of that model's outside server. */
export interface LogEntry {
  text: string;
  model?: string;
}

const entries = channel("engine:log");

/** Status lines, on standard error so that a command's result stays alone on standard output. */
export const log = {
  info: (message: string): void => write(message),
  warn: (message: string): void => write(`warning: ${message}`),
  error: (message: string): void => write(`error: ${message}`),
  /** Shown only with `--verbose`, which sets the variable so that child processes follow. */
  debug(message: string): void {
    if (process.env.ENGINE_VERBOSE) write(message);
  },
};

// Control characters are removed because messages quote file names and request fields, which could otherwise fake a log
// line or control the terminal.
function write(message: string): void {
  const text = `${stripVTControlCharacters(message).replace(/\p{Cc}+/gu, " ")}\n`;
  process.stderr.write(text);
  entries.publish({ text } satisfies LogEntry);
}

/** Passes on what an outside server wrote. Only `--verbose` shows it here. */
export function logOutput(model: string, text: string): void {
  if (process.env.ENGINE_VERBOSE) process.stderr.write(text);
  entries.publish({ model, text } satisfies LogEntry);
}

/** Calls `listener` with each entry until `signal` aborts. */
export function watchLog(signal: AbortSignal, listener: (entry: LogEntry) => void): void {
  const receive = (entry: unknown) => {
    if (isEntry(entry)) listener(entry);
  };
  entries.subscribe(receive);
  signal.addEventListener("abort", () => entries.unsubscribe(receive));
}

function isEntry(value: unknown): value is LogEntry {
  return typeof value === "object" && value !== null && "text" in value;
}
