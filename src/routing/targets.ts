import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import type { DeviceProfile } from "../inference/profile.ts";
import type { ModelSettings } from "../inference/settings.ts";
import { embeddedRuntime } from "../runtime/embedded.ts";
import { UserError } from "../support/errors.ts";
import { driverCacheEnvironment } from "../warmup/driver-cache.ts";
import type { Target } from "../worker/protocol.ts";

/** In the order in which `auto` tries them. */
export const PROFILES: DeviceProfile[] = [vulkan, cpu];

/** Where a model may run, best first. Whether a device is really there shows only when its worker starts. */
export async function chooseTargets({ device }: Pick<ModelSettings, "device">): Promise<Target[]> {
  const runtime = await embeddedRuntime();
  const target = (profile: DeviceProfile, reason: string, deviceNames?: string[]): Target => {
    const environment = Object.entries(profile.environment).filter(([name]) => !(name in process.env));
    return {
      runtime,
      profile,
      deviceNames,
      reason,
      environment: { ...Object.fromEntries(environment), ...driverCacheEnvironment(profile) },
    };
  };
  const asked = device.toLowerCase();
  if (asked === "auto") return PROFILES.map((profile) => target(profile, "default"));
  const named = PROFILES.find(({ name }) => name === asked);
  if (named) return [target(named, "--device")];
  const numbered = PROFILES.find(({ registry }) => new RegExp(`^(${registry}\\d+,?)+$`, "i").test(asked));
  if (numbered) return [target(numbered, "--device", device.split(","))];
  const names = PROFILES.map(({ name }) => name).join(", ");
  throw new UserError(`--device ${device} is not known: use auto, ${names}, or a name from engine devices`, 2);
}
