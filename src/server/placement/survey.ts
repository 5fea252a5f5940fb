import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { Target } from "../../common/protocol/load.ts";
import { messageOf } from "../../common/support/errors.ts";
import { hostMemory } from "../../common/system/memory.ts";
import { asItUsesMemory, freeOn } from "../../models/fit.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { allRuntimes } from "../../runtime/installed.ts";
import type { Runtime } from "../../runtime/manifest.ts";
import { holds, lackOfRuntime } from "../routing/decide.ts";
import { environmentOf } from "../routing/environment.ts";
import { profilesOf } from "../routing/profiles.ts";
import { askWorker } from "../supervisor/process.ts";

/** One value of `--device` on one runtime: its devices or, if it has none, why. */
export interface RouteStatus {
  name: string;
  /** Absent if no runtime has the backend. */
  runtime?: string;
  devices: NativeDevice[];
  absent?: string;
}

/** One status for each value of `--device`: that of the first runtime on which it finds a device. */
export async function surveyDevices(): Promise<RouteStatus[]> {
  const byName = Map.groupBy(await surveyRoutes(await allRuntimes()), ({ name }) => name);
  return [...byName.values()].flatMap(
    (routes) => routes.find(({ devices }) => devices.length > 0) ?? routes.slice(0, 1),
  );
}

/** Asks a worker on each route of each runtime what it finds. */
export function surveyRoutes(runtimes: Runtime[]): Promise<RouteStatus[]> {
  const survey = profilesOf(runtimes).flatMap((profile) => {
    const holders = runtimes.filter((runtime) => holds(runtime, profile));
    const lacking = { name: profile.name, devices: [], absent: lackOfRuntime(profile) };
    return holders.length > 0 ? holders.map((runtime) => statusOf(profile, runtime)) : [Promise.resolve(lacking)];
  });
  return Promise.all(survey);
}

async function statusOf(profile: DeviceProfile, runtime: Runtime): Promise<RouteStatus> {
  const route = { name: profile.name, runtime: runtime.manifest.name, devices: [] };
  const target: Target = { profile, runtime, environment: environmentOf(profile, runtime, false), reason: "a survey" };
  try {
    const found = await askWorker(target, "devices", target);
    const own = found.filter(({ registry }) => registry.toLowerCase() === profile.registry.toLowerCase());
    const host = hostMemory();
    return {
      ...route,
      devices: own.map((device) => ({ ...device, freeBytes: freeOn(asItUsesMemory(device, profile, host), host) })),
    };
  } catch (error) {
    return { ...route, absent: messageOf(error) };
  }
}
