import { UsageError } from "../../common/support/errors.ts";
import { suggestion } from "../../common/support/suggest.ts";
import { type Flag, type Flags, flag } from "./flag.ts";
import { helpText, type Manual } from "./help.ts";
import { namesModel, SOURCE } from "./model-flags.ts";
import { environmentFlags, flagsOf, parseFlags } from "./parse.ts";
import { toggle } from "./readers.ts";

export interface Command {
  /** The words that follow `engine`, such as `serve` or `runtime add`. */
  name: string;
  /** Another word for the last word of the name. */
  alias?: string;
  summary: string;
  flags: Flag[];
  subcommands: Command[];
  start(args: string[]): Promise<void>;
}

interface Definition extends Omit<Manual, "operands" | "usage">, Pick<Command, "alias"> {
  /** What follows the name in the usage line, if that is more than `[flags]`. */
  usage?: string;
  /**
   * The words that belong to no flag, in order, each with its help. `[NAME]` is optional, and `NAME...` takes all the
   * remaining words. The model is not listed here: see `flagCommand`.
   */
  operands?: Manual["operands"];
  /** Whether the words after `--` are another program's. They then reach `run` as `flags.passedOn`, and not as operands. */
  passesOn?: boolean;
  /** Runs the command. The number of operands has been checked. */
  run(flags: Flags, ...operands: string[]): Promise<void>;
}

export const JSON_OUTPUT = flag("--json", toggle, "Print JSON");

export function printJson(value: unknown): void {
  console.log(JSON.stringify(value, null, 2));
}

/** Prints a result as JSON if `--json` was given, and as `text` otherwise. */
export function printResult(flags: Flags, result: unknown, text: string): void {
  if (flags.get(JSON_OUTPUT)) printJson(result);
  else console.log(text);
}

export const GENERAL = {
  verbose: flag("-v --verbose --log-verbose", toggle, "Also log llama.cpp's own lines and each decision"),
  help: flag("-h --help --usage", toggle, "Show this help"),
};

const MODEL_OPERAND = {
  MODEL: "In place of -m or -hf: a path, OWNER/NAME[:QUANT], or a name from engine models or list",
};

/**
 * Declares a command. Every command is made here, so that all have the same spellings, errors and help.
 *
 * A command that takes a model lists `MODEL_SOURCE` or `MODEL_FLAGS`, and calls `chosenModel(flags)`. The user may then
 * also give the model as the first operand, which reaches `run` as `-m` or `-hf`.
 */
export function flagCommand(definition: Definition): Command {
  const { name, alias, summary, usage = "[flags]" } = definition;
  const groups = { ...definition.flags, General: GENERAL };
  const known = flagsOf(groups);
  const takesModel = known.includes(SOURCE.path);
  const operands = definition.operands ?? {};
  const operandNames = Object.keys(operands);
  const required = operandNames.filter((operand) => !operand.startsWith("["));
  const most = operandNames.some((operand) => operand.includes("...")) ? Infinity : operandNames.length;
  const misuse = (cause: string) => new UsageError(`${cause}: engine ${name} ${usage}`);

  /**
   * The first operand is the model unless `-m` or `-hf` was typed. If a variable names a model, the operand overrides
   * it only when there are more operands than the command has another use for.
   */
  function startsWithModel(typed: Flags, variables: Flags): boolean {
    return takesModel && !namesModel(typed) && typed.operands.length > (namesModel(variables) ? most : 0);
  }

  async function start(args: string[]): Promise<void> {
    const end = definition.passesOn && args.includes("--") ? args.indexOf("--") : args.length;
    const typed = parseFlags(args.slice(0, end), known);
    if (typed.get(GENERAL.help)) {
      const listed = { ...(takesModel && MODEL_OPERAND), ...operands };
      return console.log(helpText({ ...definition, usage, operands: listed, flags: groups }));
    }
    if (typed.get(GENERAL.verbose)) process.env.ENGINE_VERBOSE = "1";
    const variables = environmentFlags(process.env, known);
    let flags = typed.over(variables);
    const words = [...typed.operands];
    if (startsWithModel(typed, variables)) {
      const { flagsForModel } = await import("./model-operand.ts");
      flags = flags.without(SOURCE.path, SOURCE.repository).over(await flagsForModel(words.shift() ?? ""));
    }
    if (words.length > most) throw misuse(`"${words[most]}" belongs to no flag`);
    if (words.length < required.length) throw misuse(`${required[words.length]?.replace("...", "")} is missing`);
    await definition.run(flags.passingOn(args.slice(end + 1)), ...words);
  }

  return { name, alias, summary, flags: known, subcommands: [], start };
}

/** Declares a command that has subcommands, named like `runtime add`. The first one runs when none is named. */
export function commandGroup(name: string, summary: string, subcommands: [Command, ...Command[]]): Command {
  const [usual] = subcommands;

  async function start(args: string[]): Promise<void> {
    const word = args.find((arg) => !arg.startsWith("-"));
    if (word !== undefined) return commandNamed(word, subcommands, name).start(args.toSpliced(args.indexOf(word), 1));
    if (!parseFlags(args, usual.flags).get(GENERAL.help)) return usual.start(args);
    const commands = Object.fromEntries(subcommands.map((command) => [wordOf(command), command.summary]));
    const epilogue = `With no command it runs ${wordOf(usual)}. \`engine ${name} COMMAND --help\` describes a command.`;
    console.log(helpText({ name, summary, usage: "[COMMAND] [flags]", operands: commands, flags: {}, epilogue }));
  }

  return { name, summary, flags: usual.flags, subcommands, start };
}

/** The word that selects a command among its siblings: `add` for `runtime add`. */
export function wordOf({ name }: Command): string {
  return name.slice(name.lastIndexOf(" ") + 1);
}

export function commandNamed(word: string, commands: Command[], group?: string): Command {
  const found = commands.find((command) => word === wordOf(command) || word === command.alias);
  if (found) return found;
  const hint = suggestion(word, commands.map(wordOf)) ?? `see engine ${group ? `${group} ` : ""}--help`;
  throw new UsageError(`unknown command "${word}": ${hint}`);
}
