import cpu from "../../../config/devices/cpu.json";
import hrx from "../../../config/devices/hrx.json";
import npu from "../../../config/devices/npu.json";
import rocm from "../../../config/devices/rocm.json";
import vulkan from "../../../config/devices/vulkan.json";
import type { DeviceProfile } from "../../common/inference/profile.ts";
import { UsageError } from "../../common/support/errors.ts";
import { backendsOf, type Runtime } from "../../runtime/manifest.ts";

export const PROFILES: DeviceProfile[] = [vulkan, hrx, rocm, npu, cpu];

/** What `auto` tries, in this order, after the devices that it has a reason to prefer. */
export const FALLBACKS = [vulkan.name, hrx.name, rocm.name, cpu.name];

/** The backends that get no profile of their own: the CPU has one above, and the others cannot run a model alone. */
const NO_DEVICE = ["blas", "cpu", "rpc"];

/** The profiles of `config/devices/`, and a plain one for each other backend that a runtime brings, such as CUDA. */
export function profilesOf(runtimes: readonly Runtime[]): DeviceProfile[] {
  const { batchSize, busyBatchSize, stepCosts } = rocm;
  const others = [...new Set(runtimes.flatMap(backendsOf))]
    .map((name) => ({ name, registry: name, library: `libggml-${name}.so` }))
    .filter(({ name, library }) => !NO_DEVICE.includes(name) && !PROFILES.some((each) => each.library === library))
    .map((backend) => ({ ...backend, environment: {}, batchSize, busyBatchSize, stepCosts }));
  return [...PROFILES, ...others];
}

/** Whether a `--device` leaves the choice to engine. */
export function isAutomatic(device: string): boolean {
  return device.toLowerCase() === "auto";
}

/** What a device's name stands for: a profile, and with ggml names such as `Vulkan0,Vulkan1`, which of its devices. */
export function parseDevice(
  device: string,
  profiles: readonly DeviceProfile[],
  flag = "--device",
): { profile: DeviceProfile; deviceNames?: string[] } {
  const named = profiles.find(({ name }) => name === device.toLowerCase());
  if (named) return { profile: named };
  const numbered = profiles.find(({ registry }) => new RegExp(`^(${registry}\\d*,?)+$`, "i").test(device));
  if (numbered) return { profile: numbered, deviceNames: /\d/.test(device) ? device.split(",") : undefined };
  const names = profiles.map(({ name }) => name).join(", ");
  throw new UsageError(
    `${flag} ${device} is not known: use ${flag === "--device" ? "auto, " : ""}${names}, or a name from engine devices`,
  );
}
