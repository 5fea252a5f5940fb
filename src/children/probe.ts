import { answerParent } from "../common/ipc/parent.ts";
import type { ProbeCalls } from "../common/protocol/kernels.ts";
import type { Target } from "../common/protocol/load.ts";
import { Kernels } from "../runtime/kernels/kernels.ts";
import { openDevices } from "../runtime/open-devices.ts";
import { compare } from "../runtime/probes/kernels/compare.ts";
import { measureLimits } from "../runtime/probes/kernels/limits.ts";
import { siteOf } from "../runtime/probes/site.ts";

/** The prober. It is a process of its own, so that a kernel or a driver that crashes or hangs ends no worker. */
export function runProbeChild(): Promise<void> {
  let kernels: Kernels | undefined;
  const kernelsOf = (target: Target, nodes: string[] = []) =>
    (kernels ??= new Kernels(openDevices(target, nodes).core.folder));
  return answerParent<ProbeCalls>({
    site({ target, split }) {
      const { main, offload, driver } = openDevices(target, [], split);
      const description = [...new Set([main, ...offload].map((device) => device.description))].join(", ");
      return siteOf(target, driver, { name: main.name, description });
    },
    compare: ({ target, nodes, device, probe }) => compare(kernelsOf(target, nodes), device, probe),
    limits: ({ target, device }) => measureLimits(kernelsOf(target), device),
  });
}
