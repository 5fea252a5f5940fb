import type { Runtime } from "../../runtime/manifest.ts";
import { kernelRecordsOf } from "../../runtime/probes/kernels/records.ts";
import { describeSelection, KERNEL_NAMES, selectionOf } from "../../runtime/probes/kernels/verdicts.ts";
import type { RouteStatus } from "../../server/placement/survey.ts";

/** Which of our own kernels the probes have kept for each Vulkan device and model, as data and as lines. */
export async function kernelsInUse(runtimes: Runtime[], routes: RouteStatus[]) {
  const stored = await kernelRecordsOf(runtimes.map(({ manifest }) => manifest.hash));
  const records = stored.map(({ device, model, date, verdicts }) => {
    return { device, model, date, inUse: selectionOf(verdicts), verdicts };
  });
  const lines = records.flatMap(({ device, model, date, inUse, verdicts }) => [
    `${date.slice(0, 10)}  engine's kernels on ${device} for ${model}: ${describeSelection(inUse)}`,
    ...verdicts.flatMap(({ kernel, fault }) =>
      fault ? `            not ${KERNEL_NAMES[kernel]}, since ${fault}` : [],
    ),
  ]);
  const vulkan = routes.find(({ name }) => name === "vulkan")?.devices ?? [];
  const untried = vulkan.filter(({ name }) => !records.some(({ device }) => device === name));
  const unknown = untried.map(
    ({ name }) => `engine's kernels have not been tried on ${name}: loading a model does that`,
  );
  return { records, lines: [...lines, ...unknown] };
}
