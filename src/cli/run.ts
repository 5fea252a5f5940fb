import { isSystemError, messageOf, UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { suggestion } from "../common/support/suggest.ts";
import type { FlagCommand } from "./flags/command.ts";
import { helpWidth } from "./flags/help.ts";
import { USAGE, unknownFlag } from "./flags/parse.ts";
import { serve } from "./serve.ts";

const COMPLETE = "--get-yargs-completions";

/** Parses and runs one command line. A `UserError` ends the process with one line and its exit code. */
export async function runCommandLine(args: string[]): Promise<void> {
  try {
    await dispatch(args);
  } catch (error) {
    if (!(error instanceof UserError) && !isSystemError(error)) throw error;
    log.error(messageOf(error));
    process.exit(error instanceof UserError ? error.exitCode : 1);
  }
}

async function dispatch([first = "--help", ...rest]: string[]): Promise<void> {
  if (first === "help") return dispatch([...rest, "--help"]);
  if (first === "--version" || first === "-version") return dispatch(["version", ...rest]);
  // Serving loads neither yargs nor the other commands, since its start-up time counts.
  if (first === "serve") return serve.start(rest);
  if (first.startsWith("-") && !["-h", "--help", COMPLETE].includes(first)) {
    return serve.start([...(isLemonadesCpuProgram() ? ["--device", "cpu"] : []), first, ...rest]);
  }

  const { COMMANDS } = await import("./commands.ts");
  const names = COMMANDS.map(({ command }) => String(command).split(" ")[0] ?? "");
  const command = COMMANDS[names.indexOf(first)];
  if (command && parsesItself(command)) return command.start(rest);
  if (!command && !first.startsWith("-") && first !== "completion") {
    const hint = /\.gguf$/i.test(first) ? `to serve it, run engine serve -m ${first}` : suggestion(first, names);
    throw new UserError(`unknown command "${first}": ${hint ?? "see engine --help"}`, USAGE);
  }

  // yargs would read `-hf` as `-h -f`, print the help and report success.
  const cluster =
    first === COMPLETE ? undefined : rest.find((word) => /^-[a-z]*h[a-z]*(=|$)/.test(word) && word !== "-h");
  if (cluster) throw unknownFlag(cluster, []);

  const { default: yargs } = await import("yargs");
  await yargs([first, ...rest])
    .scriptName("engine")
    .usage("A local LLM server in one executable.\n\nUsage: $0 <command> [flags]")
    .command(COMMANDS)
    .completion("completion", "Print a script that completes commands in bash or zsh")
    .epilogue("Flags with no command mean `serve`. `engine <command> --help` describes a command.")
    .detectLocale(false)
    .wrap(helpWidth())
    .alias("help", "h")
    .strict()
    .version(false)
    .fail((message, error) => {
      throw error && error.name !== "YError" ? error : new UserError(message, USAGE);
    })
    .parseAsync();
}

function parsesItself(command: object): command is FlagCommand {
  return "start" in command;
}

/** Lemonade's CPU recipe names no device, since the program that it expects has no other. */
function isLemonadesCpuProgram(): boolean {
  const { LEMONADE_LLAMACPP_CPU_BIN, LEMONADE_LLAMACPP_VULKAN_BIN } = process.env;
  return process.argv0 === LEMONADE_LLAMACPP_CPU_BIN && process.argv0 !== LEMONADE_LLAMACPP_VULKAN_BIN;
}
