import type { CommandModule } from "yargs";
import { describeRoutes } from "./devices/columns.ts";

export const devices: CommandModule<object, { json: boolean }> = {
  command: "devices",
  describe: "Show each device, and why a route is absent",
  builder: { json: { type: "boolean", default: false, describe: "Print JSON" } },
  async handler({ json }) {
    const [{ surveyRoutes }, { allRuntimes }, { readRegistry }, { kernelsInUse }] = await Promise.all([
      import("../server/placement/survey.ts"),
      import("../runtime/installed.ts"),
      import("../server/routing/registry.ts"),
      import("./devices/kernels.ts"),
    ]);
    const runtimes = await allRuntimes();
    const routes = await surveyRoutes(runtimes);
    const kernels = await kernelsInUse(runtimes, routes);
    const { checks, gates } = await readRegistry();
    if (json) return console.log(JSON.stringify({ routes, checks, gates, kernels: kernels.records }, null, 2));

    const evidence = [
      ...kernels.lines,
      ...checks.map(
        ({ architecture, result, device, runtime, date }) =>
          `${date.slice(0, 10)}  ${architecture} on ${device} (runtime ${runtime}): ${result}`,
      ),
      ...gates.map(({ candidate, baseline, passed, date }) => {
        return `${date.slice(0, 10)}  gates of ${candidate.device} against ${baseline.device}: ${passed ? "passed" : "not passed"}`;
      }),
    ];
    console.log([describeRoutes(routes), ...(evidence.length > 0 ? ["", ...evidence] : [])].join("\n"));
  },
};
