import type { NativeDevice } from "../runtime/core/core.ts";
import { messageOf } from "../support/errors.ts";
import { askWorker } from "../worker/process.ts";
import { chooseTargets } from "./targets.ts";

/** One value of `--device`: its devices or, if it has none, why. */
export interface RouteStatus {
  name: string;
  runtime: string;
  devices: NativeDevice[];
  absent?: string;
}

/** Asks a worker on each route what it finds. */
export async function surveyDevices(): Promise<RouteStatus[]> {
  const survey = (await chooseTargets({ device: "auto" })).map(async (target) => {
    const route = { name: target.profile.name, runtime: target.runtime.manifest.name };
    try {
      const devices = await askWorker(target, "devices", target);
      return { ...route, devices: devices.filter(({ registry }) => registry === target.profile.registry) };
    } catch (error) {
      return { ...route, devices: [], absent: messageOf(error) };
    }
  });
  return Promise.all(survey);
}
