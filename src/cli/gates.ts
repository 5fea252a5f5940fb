import { existsSync } from "node:fs";
import { UsageError, UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import type { GatesReport, GatesRequest } from "../tools/gates/gates.ts";
import { columns } from "./devices/columns.ts";
import { TRIAL_FLAGS } from "./devices/flags.ts";
import { type ChosenModel, chosenModels, findModel } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { type Flag, type Flags, flag } from "./flags/flag.ts";
import * as read from "./flags/readers.ts";

const companion = read.text("[MODEL=]FILE");

const OPTIONS = {
  candidate: flag("--candidate", read.text("DEVICE"), "The device on trial (default: hrx)"),
  baseline: flag("--baseline", read.text("DEVICE"), "The device that it would replace (default: vulkan)"),
  mtp: flag("--mtp", companion, "An MTP head, for that -m or else the first"),
  dflash: flag("--dflash", companion, "A DFlash drafter, likewise"),
  mmproj: flag("--mmproj", companion, "A projector, likewise"),
  criteria: flag("--criteria", read.path(), "Other showcase models or limits than the shipped ones"),
  JSON_OUTPUT,
};

export const gates = flagCommand({
  name: "gates",
  summary: "Measure whether one device may replace another",
  usage: "--candidate hrx --baseline vulkan -m MODEL... [flags]",
  flags: { Options: OPTIONS, ...TRIAL_FLAGS },
  operands: { "[MODEL...]": "The paths of more models" },
  async run(flags, ...paths) {
    const { runGates } = await import("../tools/gates/gates.ts");
    const { readCriteria } = await import("../tools/gates/criteria.ts");
    const criteria = readCriteria(flags.get(OPTIONS.criteria));
    const models = await chosenModels(flags);
    for (const path of paths) models.push(await findModel({ path }, flags));
    const companionOf = (option: Flag<string>) => findCompanion(flags, option, models);
    const report = await runGates({
      candidate: flags.get(OPTIONS.candidate) ?? "hrx",
      baseline: flags.get(OPTIONS.baseline) ?? "vulkan",
      models,
      companions: {
        mtp: companionOf(OPTIONS.mtp),
        dflash: companionOf(OPTIONS.dflash),
        mmproj: companionOf(OPTIONS.mmproj),
      },
      criteria,
    });
    printResult(flags, report, describe(report));
    process.exitCode = report.passed ? 0 : 1;
  },
});

function findCompanion(flags: Flags, option: Flag<string>, models: ChosenModel[]): GatesRequest["companions"]["mtp"] {
  const given = flags.get(option);
  if (given === undefined) return undefined;
  const [, owner, file = given] = existsSync(userPath(given)) ? [] : (given.match(/^(.+?)=(.+)$/) ?? []);
  const model = owner ? models.findIndex(({ name, facts }) => name === owner || facts.path === userPath(owner)) : 0;
  const names = models.map(({ name }) => name).join(", ");
  if (model < 0) throw new UsageError(`${option.name} names ${owner}, and the models are ${names}`);
  if (!existsSync(userPath(file))) throw new UserError(`${option.name} ${file} does not exist`);
  return { path: userPath(file), model };
}

function describe({ candidate, baseline, passed, gates }: GatesReport): string {
  const sections = gates.map(({ gate, name, result, findings }) => {
    const rows = findings.map(({ subject, result, detail }) => ["", result, subject, detail]);
    return `gate ${gate}, ${name}: ${result}\n${columns(rows)}`;
  });
  const outcome = passed
    ? "has passed all five gates, and auto now prefers it to"
    : "has not passed all five gates against";
  return [...sections, `${candidate.device} ${outcome} ${baseline.device}`].join("\n\n");
}
