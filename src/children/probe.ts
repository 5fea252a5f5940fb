import { answerParent } from "../common/ipc/parent.ts";
import type { ProbeCalls } from "../common/protocol/kernels.ts";
import { Kernels } from "../runtime/kernels/kernels.ts";
import { openDevices } from "../runtime/open-devices.ts";
import { compare } from "../runtime/probes/kernels/compare.ts";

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
