import type { Flag, FlagGroups } from "./flag.ts";

/** What `--help` says of a command. */
export interface Manual {
  name: string;
  summary: string;
  /** What follows the command's name in the usage line. */
  usage: string;
  /** The help of each word that belongs to no flag. */
  operands?: Record<string, string>;
  examples?: [command: string, purpose: string][];
  flags: FlagGroups;
  epilogue?: string;
}

const HELP_COLUMN = 36;

export function helpText({ name, summary, usage, operands = {}, examples = [], flags, epilogue }: Manual): string {
  const width = helpWidth();
  const section = (title: string, rows: string[]) => (rows.length > 0 ? [`${title}:\n${rows.join("\n")}`] : []);
  const exampleRows = examples.map(([command, purpose]) => `  # ${purpose}\n  ${command}`);
  const operandRows = Object.entries(operands).map(([term, help]) => row(term, help, width));
  const flagRows = (group: Record<string, Flag>) =>
    Object.values(group).flatMap((flag) => (flag.help ? [row(synopsis(flag), flag.help, width)] : []));
  return [
    `${summary}.`,
    `Usage: engine ${name} ${usage}`,
    ...section("Examples", exampleRows),
    ...section("Arguments", operandRows),
    ...Object.entries(flags).flatMap(([title, group]) => section(title, flagRows(group))),
    ...(epilogue ? [Bun.wrapAnsi(epilogue, width)] : []),
  ].join("\n\n");
}

/** A flag's main spellings: `-c, --ctx-size N`, `--mmap, --no-mmap`. */
function synopsis({ name, spellings, placeholder }: Flag): string {
  const short = spellings.find((spelling) => /^-[^-]/.test(spelling));
  const negation = spellings.find((spelling) => spelling.startsWith("!--"))?.slice(1);
  return [short, name, negation].filter(Boolean).join(", ") + (placeholder ? ` ${placeholder}` : "");
}

function row(term: string, help: string, width: number): string {
  const margin = `\n${" ".repeat(HELP_COLUMN)}`;
  const head = `  ${term}  `.length <= HELP_COLUMN ? `  ${term}`.padEnd(HELP_COLUMN) : `  ${term}${margin}`;
  return head + Bun.wrapAnsi(help, Math.max(width - HELP_COLUMN, 24)).replaceAll("\n", margin);
}

export function helpWidth(): number {
  return Math.min(process.stdout.columns || 100, 120);
}
