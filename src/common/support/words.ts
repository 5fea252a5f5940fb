import { split } from "shlex";
import { UserError } from "./errors.ts";

/** The words of a command line, with a shell's quotes. `what` names the line in an error. */
export function splitWords(line: string, what: string, exitCode?: number): string[] {
  try {
    // Flags hold regular expressions, so `\` and `$` are hidden from the splitter, to which they are syntax.
    return split(line.replace(/[\\$%]/g, encodeURIComponent)).map(decodeURIComponent);
  } catch {
    throw new UserError(`${what} has a quote that is never closed`, exitCode);
  }
}
