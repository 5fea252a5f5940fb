import yargs, { type CommandModule, type Options } from "yargs";
import { UsageError } from "../common/support/errors.ts";
import { type Command, wordOf } from "./flags/command.ts";
import { helpWidth } from "./flags/help.ts";

/**
 * Answers what concerns all the commands, through yargs: `engine --help`, `engine completion`, and the questions of the
 * completion script. yargs runs no command, since it would misread llama-server's spellings (see `parseFlags`).
 */
export async function printOverview(args: string[], commands: Command[]): Promise<void> {
  await yargs(args)
    .scriptName("engine")
    .usage("A local LLM server in one executable.\n\nUsage: $0 <command> [flags]")
    .command(commands.map(describedForYargs))
    .completion("completion", "Print a script that completes commands in bash or zsh")
    .epilogue("Flags with no command mean `serve`. `engine <command> --help` describes a command.")
    .detectLocale(false)
    .wrap(helpWidth())
    .alias("help", "h")
    .version(false)
    .fail((message, error) => {
      throw error && error.name !== "YError" ? error : new UsageError(message);
    })
    .strict()
    .parseAsync();
}

function describedForYargs(command: Command): CommandModule {
  const options = command.flags
    .filter(({ help }) => help)
    .map(({ name, help, choices }): [string, Options] => [name.slice(2), { describe: help, choices }]);
  return {
    command: wordOf(command),
    describe: command.summary,
    builder: (parser) =>
      parser.command(command.subcommands.map(describedForYargs)).options(Object.fromEntries(options)),
    handler() {},
  };
}
