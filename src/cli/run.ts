import { isSystemError, messageOf, UsageError, UserError } from "../common/support/errors.ts";
import { isLemonadeCpuLaunch } from "../common/support/lemonade.ts";
import { log } from "../common/support/log.ts";
import { commandNamed } from "./flags/command.ts";
import { serve } from "./serve.ts";

/** The first words that concern all the commands. The last is how the completion script asks for candidates. */
const OVERVIEW = ["-h", "--help", "completion", "--get-yargs-completions"];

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
  const asksAboutCommand = ["-h", "--help"].includes(first) && /^\w/.test(rest[0] ?? "");
  if (first === "help" || asksAboutCommand) return dispatch([...rest, "--help"]);
  if (first === "--version" || first === "-version") return dispatch(["version", ...rest]);
  // Serving loads neither yargs nor the other commands, since its start-up time counts.
  if (first === "serve") return serve.start(rest);
  if (first.startsWith("-") && !OVERVIEW.includes(first)) {
    return serve.start([...(isLemonadeCpuLaunch() ? ["--device", "cpu"] : []), first, ...rest]);
  }
  if (/\.gguf$/i.test(first)) {
    throw new UsageError(`unknown command "${first}": to serve it, run engine serve -m ${first}`);
  }

  const { COMMANDS } = await import("./commands.ts");
  if (OVERVIEW.includes(first)) return (await import("./overview.ts")).printOverview([first, ...rest], COMMANDS);
  return commandNamed(first, COMMANDS).start(rest);
}
