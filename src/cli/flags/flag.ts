/** Turns a flag's text into its value. What `read` throws completes the sentence "--flag ...". */
export interface Reader<T> {
  /** How `--help` writes the value. A flag without one takes no value, and reads `true` or `false`. */
  placeholder?: string;
  /** The only values that it takes, for a shell to complete. */
  choices?: readonly string[];
  /** Whether the value may be spelt like a flag of the command. Otherwise that is taken for a forgotten value. */
  holdsFlags?: boolean;
  /** A relative path starts at `folder`, or else at the current one. */
  read(text: string, folder?: string): T;
}

export interface Flag<T = unknown> extends Reader<T> {
  /** The name that messages use. */
  name: string;
  /** Every spelling. On a switch, one that starts with `!` turns it off. */
  spellings: string[];
  /** Environment variables that stand in for the flag. */
  variables: string[];
  /** Absent for a flag that `--help` leaves out. */
  help?: string;
}

/** Flags by the heading that `--help` gives them. */
export type FlagGroups = Record<string, Record<string, Flag>>;

/**
 * Declares a flag. `names` lists its spellings and variables, as in `-kvu --kv-unified !--no-kv-unified $KV_UNIFIED`,
 * where `$` is short for `LLAMA_ARG_`.
 */
export function flag<T>(names: string, reader: Reader<T>, help?: string): Flag<T> {
  const words = names.split(" ");
  const spellings = words.filter((word) => /^!?-/.test(word));
  const variables = words.filter((word) => !spellings.includes(word)).map((word) => word.replace("$", "LLAMA_ARG_"));
  return { ...reader, name: spellings.find((word) => word.startsWith("--")) ?? names, spellings, variables, help };
}

/** The same flag, for a command that must not take its value from llama-server's variables. */
export function withoutVariables<T>(flag: Flag<T>): Flag<T> {
  return { ...flag, variables: [] };
}

/** One flag's values as written, and the folder of the file that they were written in. */
export interface Given {
  texts: string[];
  folder?: string;
}

/** The flags that were given, in the order of their last use. Their values have been checked. */
export class Flags {
  constructor(
    private readonly given: ReadonlyMap<Flag, Given> = new Map(),
    /** The words that belong to no flag. Only `parseFlags` sets them. */
    readonly operands: string[] = [],
    /** The words after `--`, for a command that hands them to another program. */
    readonly passedOn: string[] = [],
  ) {}

  has(flag: Flag): boolean {
    return this.given.has(flag);
  }

  /** The last value given. The last one wins because launchers put the user's arguments after their own. */
  get<T>(flag: Flag<T>): T | undefined {
    return this.all(flag).at(-1);
  }

  all<T>(flag: Flag<T>): T[] {
    const { texts = [], folder } = this.given.get(flag) ?? {};
    return texts.map((text) => flag.read(text, folder));
  }

  /** Of flags that set the same thing, the one that was given last. */
  lastOf(...flags: Flag[]): Flag | undefined {
    return [...this.given.keys()].findLast((flag) => flags.includes(flag));
  }

  /** These flags, and those of `base` that they do not set. */
  over(base: Flags): Flags {
    const inherited = [...base.given].filter(([flag]) => !this.has(flag));
    return new Flags(new Map([...inherited, ...this.given]));
  }

  passingOn(words: string[]): Flags {
    return new Flags(this.given, this.operands, words);
  }

  without(...flags: Flag[]): Flags {
    return new Flags(new Map([...this.given].filter(([flag]) => !flags.includes(flag))));
  }
}
