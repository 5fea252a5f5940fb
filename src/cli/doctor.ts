import { cpus, homedir, release, type } from "node:os";
import type { CommandModule } from "yargs";
import { version } from "../../package.json";
import { formatBytes } from "../common/support/units.ts";
import type { Finding } from "../tools/doctor/doctor.ts";
import { columns } from "./devices/columns.ts";

export const doctor: CommandModule<object, { json: boolean }> = {
  command: "doctor",
  describe: "Look for what keeps the GPU from working, and print a report to share",
  builder: { json: { type: "boolean", default: false, describe: "Print JSON" } },
  async handler({ json }) {
    // A report is meant to be pasted in public, so it names no user.
    const home = homedir();
    const anonymous = (text: string) => (home.length > 1 ? text.replaceAll(home, "~") : text);
    const findings = (await examine()).map(({ subject, found, wayOut }) => ({
      subject,
      found: anonymous(found),
      wayOut: wayOut && anonymous(wayOut),
    }));
    const problems = findings.filter(({ wayOut }) => wayOut);
    process.exitCode = problems.length > 0 ? 1 : 0;
    if (json) return console.log(JSON.stringify({ findings }, null, 2));
    console.log(columns(findings.map(({ subject, found, wayOut }) => [wayOut ? "!" : "", subject, found])));
    const advice = problems.map(({ subject, wayOut }) => `${subject.trim()}: ${wayOut}`);
    console.log(`\n${advice.join("\n") || "Nothing is in the way."}`);
  },
};

async function examine(): Promise<Finding[]> {
  const [
    { driverFindings, runtimeFindings },
    { surveyRoutes },
    { allRuntimes },
    { readRegistry },
    { amdGpus },
    { hostMemory },
  ] = await Promise.all([
    import("../tools/doctor/doctor.ts"),
    import("../server/placement/survey.ts"),
    import("../runtime/installed.ts"),
    import("../server/routing/registry.ts"),
    import("../common/system/amdgpu.ts"),
    import("../common/system/memory.ts"),
  ]);
  const [host, gpus, runtimes, { checks, gates }] = [
    hostMemory(),
    amdGpus(),
    await allRuntimes(),
    await readRegistry(),
  ];
  return [
    { subject: "engine", found: version },
    { subject: "system", found: `${type()} ${release()}` },
    { subject: "processor", found: cpus()[0]?.model.trim() ?? "unknown" },
    { subject: "RAM", found: `${formatBytes(host.available)} free of ${formatBytes(host.total)}` },
    ...(gpus ? driverFindings(gpus, host) : []),
    ...runtimeFindings(runtimes, await surveyRoutes(runtimes)),
    ...checks.map(({ architecture, device, result }) => ({
      subject: "check",
      found: `${architecture} on ${device}: ${result}`,
    })),
    ...gates.map(({ candidate, baseline, passed }) => ({
      subject: "gates",
      found: `${candidate.device} against ${baseline.device}: ${passed ? "passed" : "not passed"}`,
    })),
  ];
}
