import { cpus, homedir, release, type } from "node:os";
import { version } from "../../package.json";
import { formatBytes } from "../common/support/units.ts";
import type { Finding } from "../tools/doctor/doctor.ts";
import { columns } from "./devices/columns.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";

export const doctor = flagCommand({
  name: "doctor",
  summary: "Look for what keeps the GPU from working, and print a report to share",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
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
    if (flags.get(JSON_OUTPUT)) return printJson({ findings });
    console.log(columns(findings.map(({ subject, found, wayOut }) => [wayOut ? "!" : "", subject, found])));
    const advice = problems.map(({ subject, wayOut }) => `${subject.trim()}: ${wayOut}`);
    console.log(`\n${advice.join("\n") || "Nothing is in the way."}`);
  },
});

async function examine(): Promise<Finding[]> {
  const { driverFindings, runtimeFindings } = await import("../tools/doctor/doctor.ts");
  const { kernelSpeedFindings } = await import("../tools/doctor/kernel-speed.ts");
  const { describeVerdict, surveyVerdicts } = await import("./devices/verdicts.ts");
  const { amdGpus } = await import("../common/system/amdgpu.ts");
  const { hostMemory } = await import("../common/system/memory.ts");
  const [host, gpus] = [hostMemory(), amdGpus()];
  const { runtimes, routes, kernels, probes, checks, gates } = await surveyVerdicts();
  return [
    { subject: "engine", found: version },
    { subject: "system", found: `${type()} ${release()}` },
    { subject: "processor", found: cpus()[0]?.model.trim() ?? "unknown" },
    { subject: "RAM", found: `${formatBytes(host.available)} free of ${formatBytes(host.total)}` },
    ...(gpus ? driverFindings(gpus, host) : []),
    ...runtimeFindings(runtimes, routes),
    ...kernels.flatMap(kernelSpeedFindings),
    ...probes
      .filter(({ result }) => result !== "pass")
      .map((each) => ({ subject: "probe", found: describeVerdict(each) })),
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
