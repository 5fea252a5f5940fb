import { log } from "../common/support/log.ts";
import { PROBE_NAMES } from "../runtime/probes/names.ts";
import { describeRoutes } from "./devices/columns.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { choice } from "./flags/readers.ts";

const CLEARABLE = ["probes", ...PROBE_NAMES, "checks", "gates", "all"] as const;

const OPTIONS = {
  clear: flag(
    "--clear",
    choice(CLEARABLE, "WHAT"),
    `Forget verdicts: those of all probes, of one (${PROBE_NAMES.join(", ")}), checks, gates, or all`,
  ),
  JSON_OUTPUT,
};

export const devices = flagCommand({
  name: "devices",
  summary: "Show each device and the verdicts on it, and why a route is absent",
  usage: "[--clear WHAT] [flags]",
  flags: { Options: OPTIONS },
  async run(flags) {
    const [what, json] = [flags.get(OPTIONS.clear), flags.get(JSON_OUTPUT)];
    if (!what) return list(json);
    const cleared = await clear(what);
    if (json) printJson({ cleared });
    else log.info(`cleared ${cleared} ${cleared === 1 ? "verdict" : "verdicts"}`);
  },
});

async function list(json?: boolean): Promise<void> {
  const { describeVerdicts, surveyVerdicts } = await import("./devices/verdicts.ts");
  const { runtimes: _, ...survey } = await surveyVerdicts();
  if (json) return printJson(survey);
  console.log([describeRoutes(survey.routes), describeVerdicts(survey)].filter(Boolean).join("\n\n"));
}

/** Returns how many verdicts there were. */
async function clear(what: (typeof CLEARABLE)[number]): Promise<number> {
  const { clearVerdicts } = await import("../runtime/probes/store.ts");
  const { clearRecords, clearRegistry } = await import("../server/routing/registry.ts");
  if (what === "checks" || what === "gates") return clearRecords(what);
  if (what === "all") return (await clearVerdicts(PROBE_NAMES)) + (await clearRegistry());
  return clearVerdicts(what === "probes" ? PROBE_NAMES : [what]);
}
