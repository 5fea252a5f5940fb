import { messageOf, UsageError, type UserError } from "../../common/support/errors.ts";
import { suggestion } from "../../common/support/suggest.ts";
import { type Flag, type FlagGroups, Flags, type Given } from "./flag.ts";

export function flagsOf(groups: FlagGroups): Flag[] {
  return Object.values(groups).flatMap((group) => Object.values(group));
}

/**
 * Parses arguments as llama-server does. yargs would change what they mean: it reads `--mmap=on` as false, does not take
 * underscores for dashes, and cannot tell which of `-kvu` and `-no-kvu` came last.
 */
export function parseFlags(args: string[], known: Flag[], folder?: string): Flags {
  const bySpelling = new Map(known.flatMap((flag) => flag.spellings.map((spelling) => [spelling, flag] as const)));
  const find = (name: string) => bySpelling.get(name) ?? bySpelling.get(`!${name}`);
  const given = new Map<Flag, Given>();
  const operands: string[] = [];
  const rest = [...args];

  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const [, written, attached] = word.match(/^(--?[a-z][\w.-]*)(?:=(.*))?$/is) ?? [];
    if (written === undefined) {
      operands.push(...(word === "--" ? rest.splice(0) : [word]));
      continue;
    }
    const name = written.replaceAll("_", "-");
    const flag = find(name);
    if (!flag) throw unknownFlag(name, known);

    const value = attached ?? (flag.placeholder ? rest.shift() : "true");
    if (value === undefined || (attached === undefined && !flag.holdsFlags && find(value))) {
      throw new UsageError(`${name} needs a value: ${name} ${flag.placeholder}`);
    }
    const read = check(name, flag, value);
    const text = bySpelling.has(name) ? value : String(!read);
    const texts = [...(given.get(flag)?.texts ?? []), text];
    given.delete(flag);
    given.set(flag, { texts, folder });
  }
  return new Flags(given, operands);
}

/** The flags that environment variables stand in for. */
export function environmentFlags(environment: NodeJS.ProcessEnv, known: Flag[]): Flags {
  const given = new Map<Flag, Given>();
  for (const flag of known) {
    for (const variable of flag.variables) {
      const turnedOff = !flag.placeholder && environment[variable.replace("LLAMA_ARG_", "LLAMA_ARG_NO_")];
      const value = turnedOff && variable.startsWith("LLAMA_ARG_") ? "false" : environment[variable];
      if (!value) continue;
      check(variable, flag, value);
      given.set(flag, { texts: [value] });
    }
  }
  return new Flags(given);
}

function check(name: string, flag: Flag, value: string): unknown {
  try {
    return flag.read(value);
  } catch (error) {
    throw new UsageError(`${name} ${messageOf(error)}`);
  }
}

function unknownFlag(name: string, known: Flag[]): UserError {
  // The flags that --help lists come first, so that they win a tie with a flag that is only accepted and ignored.
  const spellings = known
    .toSorted((a, b) => Number(!a.help) - Number(!b.help))
    .flatMap((flag) => flag.spellings.map((spelling) => spelling.replace("!", "")));
  return new UsageError(`unknown flag ${name}: ${suggestion(name, spellings) ?? "see --help"}`);
}
