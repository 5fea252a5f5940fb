import { release } from "node:os";
import type { Target } from "../../common/protocol/load.ts";
import { contentKey } from "../../common/support/hash.ts";
import { driverSwitches } from "../driver-cache.ts";
import type { Site } from "./verdict.ts";

/** The site of a device that this process has opened. `driver` is the fingerprint that `openDevices` gave. */
export function siteOf({ runtime }: Target, driver: string, { name, description }: Site["device"]): Site {
  return {
    runtime: { name: runtime.manifest.name, hash: runtime.manifest.hash },
    driver: contentKey(driver, JSON.stringify(driverSwitches())),
    device: { name, description },
  };
}

/**
 * A target's site as far as it is known without opening the device. The operating system's version stands for the
 * driver, since amdgpu is a part of Linux.
 */
export function unopenedSite(target: Target): Site {
  const name = target.deviceNames?.join() ?? target.profile.name;
  return siteOf(target, release(), { name, description: name });
}
