import yargs from "yargs";
import { UserError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { COMMANDS } from "./commands.ts";

/** Parses and runs one command line. A `UserError` ends the process with one line and its exit code. */
export async function runCommandLine(args: string[]): Promise<void> {
  try {
    await yargs(args)
      .scriptName("engine")
      .command(COMMANDS)
      .demandCommand(1, "name a command: see engine --help")
      .strict()
      .version(false)
      .fail((message, error) => {
        throw error ?? new UserError(message, 2);
      })
      .parseAsync();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    log.error(error.message);
    process.exit(error.exitCode);
  }
}
