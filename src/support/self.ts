import { resolve } from "node:path";

/** Whether this is the compiled executable rather than the source under Bun. */
export const COMPILED = import.meta.path.startsWith("/$bunfs/");

/** The command line that runs this program again. Tests that run the source get the source. */
export function selfCommand(...args: string[]): [string, ...string[]] {
  return COMPILED ? [process.execPath, ...args] : [process.execPath, resolve(import.meta.dir, "../main.ts"), ...args];
}
