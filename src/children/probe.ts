import { answerParent } from "../ipc/parent.ts";
import type { ProbeCalls } from "../protocol/kernels.ts";
import { Kernels } from "../runtime/kernels/kernels.ts";
import { compare } from "../warmup/kernels/compare.ts";
import { openDevices } from "../worker/open-devices.ts";

/** The process that tries our kernels, where one that crashes or hangs takes no worker with it. */
export function runProbeChild(): Promise<void> {
  let kernels: Kernels | undefined;
  return answerParent<ProbeCalls>({
    compare({ target, device, probe }) {
      kernels ??= new Kernels(openDevices(target, []).core.folder);
      return compare(kernels, device, probe);
    },
  });
}
