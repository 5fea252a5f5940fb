import type { ModelSettings } from "../inference/settings.ts";
import { DeviceAbsent } from "../ipc/calls.ts";
import type { Target } from "../protocol/worker.ts";
import { chooseTargets } from "../routing/targets.ts";
import { askWorker } from "../supervisor/process.ts";

/** The first target whose device is there, whatever it makes of the model, and that device's ggml name. */
export async function presentTarget(settings: ModelSettings): Promise<{ target: Target; deviceName: string }> {
  let absence: unknown;
  for (const target of await chooseTargets(settings)) {
    try {
      const wanted = (target.deviceNames?.[0] ?? target.profile.registry).toLowerCase();
      const devices = await askWorker(target, "devices", target);
      const device = devices.find(({ name, registry }) =>
        [name, registry].some((each) => each.toLowerCase() === wanted),
      );
      if (device) return { target, deviceName: device.name };
    } catch (error) {
      if (!(error instanceof DeviceAbsent)) throw error;
      absence = error;
    }
  }
  throw absence;
}
