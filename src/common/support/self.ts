import { resolve } from "node:path";

/** Whether this is the compiled executable rather than the source under Bun. */
export const COMPILED = /^(\/\$bunfs|B:[/\\]~BUN)[/\\]/.test(import.meta.path);

/** This program's entry point, for starting a thread. Tests that run the source get the source. */
export function selfEntry(): string {
  return COMPILED ? Bun.main : resolve(import.meta.dir, "../../main.ts");
}

/** The command line that runs this program again. */
export function selfCommand(...args: string[]): [string, ...string[]] {
  return COMPILED ? [process.execPath, ...args] : [process.execPath, selfEntry(), ...args];
}
