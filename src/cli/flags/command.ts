import type { CommandModule } from "yargs";
import { UserError } from "../../common/support/errors.ts";
import { type Flags, flag } from "./flag.ts";
import { helpText, helpWidth, type Manual } from "./help.ts";
import { environmentFlags, flagsOf, parseFlags, USAGE } from "./parse.ts";
import { toggle } from "./readers.ts";

/** A command that parses its own arguments. yargs only lists it and completes its flags. */
export interface FlagCommand extends CommandModule {
  start(args: string[]): Promise<void>;
}

interface Definition extends Manual {
  /** Whether words that belong to no flag are allowed. They are in `flags.operands`. */
  operands?: boolean;
  run(flags: Flags): Promise<void>;
}

const GENERAL = {
  verbose: flag("-v --verbose --log-verbose", toggle, "Also log llama.cpp's own lines and each decision"),
  help: flag("-h --help --usage", toggle, "Show this help"),
};

/**
 * Makes a command that takes flags as llama-server spells them. One that loads a model as `serve` does:
 *
 *     const OPTIONS = { json: flag("--json", toggle, "Print JSON") };
 *     export const warm = flagCommand({
 *       name: "warm",
 *       summary: "Compile a model's kernels ahead of time",
 *       usage: "-m MODEL [flags]",
 *       flags: { Options: OPTIONS, ...MODEL_FLAGS },
 *       async run(flags) {
 *         const { name, settings } = await chosenModel(flags); // or `chosenModels`, for each `-m` and `-hf`
 *         if (flags.get(OPTIONS.json)) ...
 *       },
 *     });
 *
 * A command that also generates text adds `CHAT_FLAGS` and calls `chatSettings(flags, facts.sampling)`.
 */
export function flagCommand(definition: Definition): FlagCommand {
  const manual = { ...definition, flags: { ...definition.flags, General: GENERAL } };
  const known = flagsOf(manual.flags);

  async function start(args: string[]): Promise<void> {
    const given = parseFlags(args, known);
    if (given.get(GENERAL.help)) return console.log(helpText(manual, helpWidth()));
    if (given.operands.length > 0 && !definition.operands) {
      throw new UserError(`"${given.operands[0]}" belongs to no flag: engine ${manual.name} ${manual.usage}`, USAGE);
    }
    if (given.get(GENERAL.verbose)) process.env.ENGINE_VERBOSE = "1";
    await definition.run(given.over(environmentFlags(process.env, known)));
  }

  const listed = known.filter(({ help }) => help);
  return {
    command: manual.name,
    describe: manual.summary,
    builder: Object.fromEntries(listed.map(({ name, help }) => [name.slice(2), { describe: help }])),
    handler: ({ _: [, ...args] }) => start(args.map(String)),
    start,
  };
}
