import { answerParent } from "../common/ipc/parent.ts";
import type { Target } from "../common/protocol/load.ts";
import type { NodeCalls } from "../common/protocol/node.ts";
import { log } from "../common/support/log.ts";
import type { NativeDevice } from "../runtime/core/core.ts";
import { Kernels } from "../runtime/kernels/kernels.ts";
import { NO_KERNELS } from "../runtime/kernels/selection.ts";
import type { NodeDevice } from "../runtime/node/description.ts";
import { serveDevices } from "../runtime/node/serve.ts";
import { type OpenDevices, openDevices } from "../runtime/open-devices.ts";
import { cpuKernelsPass } from "../runtime/probes/cpu-kernels.ts";
import { siteOf } from "../runtime/probes/site.ts";

/** The process that holds a node's devices. */
export function runNodeChild(): Promise<void> {
  return answerParent<NodeCalls>({
    async serve({ target, devices, ...options }) {
      const open = openDevices(target, []);
      const described = await Promise.all(devices.map((device) => describe(device, target, open)));
      serveDevices(open.core, described, options);
    },
  });
}

async function describe(device: NativeDevice, target: Target, open: OpenDevices): Promise<NodeDevice> {
  const site = siteOf(target, open.driver, device);
  const known = { site, shapes: target.profile.shapes, cacheGeneration: open.caches.generation };
  if (!target.runtime.manifest.capabilities.includes("kernels")) return { ...known, kernels: "none" };
  const kernels = new Kernels(open.core.folder);
  if (device.kind !== "cpu")
    return { ...known, kernels: kernels.select(device.name, NO_KERNELS) ? "unprobed" : "none" };
  return { ...known, kernels: (await cpuKernelsPass(kernels, siteOf(target, "", device), log.warn)) ? "pass" : "fail" };
}
