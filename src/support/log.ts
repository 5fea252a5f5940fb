import { stripVTControlCharacters } from "node:util";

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

// Messages quote file names and request fields, which must not forge a line or drive the terminal.
function write(message: string): void {
  process.stderr.write(`${stripVTControlCharacters(message).replace(/\p{Cc}+/gu, " ")}\n`);
}
