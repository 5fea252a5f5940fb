import { formatBytes } from "../common/support/units.ts";
import type { Suggestion } from "../models/suggested/fit.ts";
import { columns } from "./devices/columns.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { toggle } from "./flags/readers.ts";

const ALL = flag("--all", toggle, "List every short name, also of the models that do not fit");

export const models = flagCommand({
  name: "models",
  summary: "Suggest models that suit this machine",
  flags: { Options: { ALL, JSON_OUTPUT } },
  async run(flags) {
    const { allSuggestions, bestSuggestions } = await import("../models/suggested/fit.ts");
    const machine = await (await import("../server/placement/machine.ts")).thisMachine();
    const suggestions = flags.get(ALL) ? allSuggestions(machine) : bestSuggestions(machine);
    if (flags.get(JSON_OUTPUT))
      return printJson({ device: machine.description, memory: machine.memoryBytes, suggestions });

    console.log(`${machine.description} has about ${formatBytes(machine.memoryBytes)} for a model.\n`);
    const first = suggestions.find(({ fits }) => fits);
    if (suggestions.length === 0) return console.log("No listed model fits in that: engine search WORDS finds others.");
    const rows = suggestions.map((each, index) => [
      each.use === suggestions[index - 1]?.use ? "" : each.use,
      ...cells(each),
    ]);
    console.log(columns([["FOR", "NAME", "QUANTIZATION", "SIZE", "CONTEXT", "SPEED", "DRAFTER"], ...rows]));
    console.log("\nSpeeds are rough estimates without drafts. A drafter comes with its model, and speeds it up.");
    if (!first) return;
    const next = first.use === "coding" ? "engine launch claude   (or codex, opencode, qwen, aider)" : "engine serve";
    console.log(`\nNext:  engine pull ${first.name}\nThen:  ${next}`);
  },
});

function cells({ name, quantization = "", bytes, fits, context, tokens_per_second: speed, drafter = "" }: Suggestion) {
  const running = fits ? [`${context ?? ""}`, speed ? `${speed} tok/s` : ""] : ["does not fit", ""];
  return [name, quantization, formatBytes(bytes), ...running, drafter];
}
