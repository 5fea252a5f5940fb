import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { Target } from "../../common/protocol/load.ts";
import { firstPresent } from "../../server/placement/first-present.ts";
import { chooseTargets } from "../../server/routing/targets.ts";
import { askWorker } from "../../server/supervisor/process.ts";

/** The first target whose device is present, even if it cannot run the model, and that device's ggml name. */
export async function presentTarget(settings: ModelSettings): Promise<{ target: Target; deviceName: string }> {
  return firstPresent(await chooseTargets(settings), async (target) => {
    const wanted = target.deviceNames?.[0] ?? target.profile.registry;
    const devices = await askWorker(target, "devices", target);
    const device = devices.find(({ name, registry }) =>
      [name, registry].some((each) => each.toLowerCase() === wanted.toLowerCase()),
    );
    if (!device) throw new DeviceAbsent(`there is no ${wanted}`);
    return { target, deviceName: device.name };
  });
}
