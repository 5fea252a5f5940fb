import { Value } from "@sinclair/typebox/value";
import { allRuntimes } from "../../runtime/installed.ts";
import {
  describeSelection,
  KERNEL_NAMES,
  KernelEvidence,
  selectionOf,
} from "../../runtime/probes/kernels/measurements.ts";
import { describeProbe } from "../../runtime/probes/names.ts";
import { type StoredVerdict, storedVerdicts } from "../../runtime/probes/store.ts";
import { surveyRoutes } from "../../server/placement/survey.ts";
import { readRegistry } from "../../server/routing/registry.ts";

/** The devices of each runtime, and all that is on record about them. */
export async function surveyVerdicts() {
  const runtimes = await allRuntimes();
  const [routes, { checks, gates }, stored] = await Promise.all([
    surveyRoutes(runtimes),
    readRegistry(),
    storedVerdicts(runtimes.map(({ manifest }) => manifest.hash)),
  ]);
  const probes = stored.map(({ format, evidence, ...verdict }) => verdict);
  const all = stored.flatMap(kernelsInUse);
  // Only `engine warm` records a device's `limits`. Loads use its verdict, so the one from the first load is not listed.
  const isReplaced = ({ device, model }: (typeof all)[number]) =>
    all.some((other) => other.limits && other.device === device && other.model === model);
  return { runtimes, routes, checks, gates, kernels: all.filter((each) => each.limits || !isReplaced(each)), probes };
}

type Survey = Omit<Awaited<ReturnType<typeof surveyVerdicts>>, "runtimes">;

/** Which of our kernels a GPU uses for a model. The list is empty unless this is a conclusive verdict on those. */
function kernelsInUse({ probe, result, device, model, date, evidence }: StoredVerdict) {
  if (probe !== "kernels" || result === "inconclusive" || !Value.Check(KernelEvidence, evidence)) return [];
  const { measurements, limits } = evidence;
  return [{ device, model, date, inUse: selectionOf(measurements), verdicts: measurements, limits }];
}

export function describeVerdicts({ routes, checks, gates, kernels, probes }: Survey): string {
  const dated = (date: string, text: string) => `${date.slice(0, 10)}  ${text}`;
  const tried = probes.filter(({ probe }) => probe === "kernels");
  const vulkan = routes.find(({ name }) => name === "vulkan")?.devices ?? [];
  return [
    ...kernels.flatMap(({ device, model, date, inUse, verdicts }) => [
      dated(date, `engine's kernels on ${device} for ${model}: ${describeSelection(inUse)}`),
      ...verdicts.flatMap(({ kernel, fault }) =>
        fault ? `            not ${KERNEL_NAMES[kernel]}, since ${fault}` : [],
      ),
    ]),
    ...vulkan
      .filter((device) => !tried.some(({ description }) => description === device.description))
      .map(({ name }) => `engine's kernels have not been tried on ${name}: loading a model does that`),
    ...probes
      .filter(({ probe, result }) => probe !== "kernels" || result === "inconclusive")
      .map((verdict) => dated(verdict.date, describeVerdict(verdict))),
    ...checks.map(({ architecture, result, device, runtime, date }) =>
      dated(date, `${architecture} on ${device} (runtime ${runtime}): ${result}`),
    ),
    ...gates.map(({ candidate, baseline, passed, date }) =>
      dated(date, `gates of ${candidate.device} against ${baseline.device}: ${passed ? "passed" : "not passed"}`),
    ),
  ].join("\n");
}

export function describeVerdict(verdict: Survey["probes"][number]): string {
  const { runtime, result, why } = verdict;
  return `${describeProbe(verdict)} (runtime ${runtime}): ${result}${why ? `, since ${why}` : ""}`;
}
