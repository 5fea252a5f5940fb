import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { Target } from "../../common/protocol/load.ts";
import { UsageError } from "../../common/support/errors.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { allRuntimes } from "../../runtime/installed.ts";
import { libraryIn, type Runtime } from "../../runtime/manifest.ts";
import { RPC_LIBRARY } from "../../runtime/node/serve.ts";
import { firstPresent } from "../../server/placement/first-present.ts";
import { holds, lackOfRuntime } from "../../server/routing/decide.ts";
import { environmentOf } from "../../server/routing/environment.ts";
import { FALLBACKS, isAutomatic, parseDevice, profilesOf } from "../../server/routing/profiles.ts";
import { askWorker } from "../../server/supervisor/process.ts";

export interface Offer {
  target: Target;
  devices: NativeDevice[];
}

/** The devices that `--device` names, or with `auto` those of the first route that finds any. */
export async function chooseOffer(device: string, runtimeName?: string): Promise<Offer> {
  const all = await allRuntimes();
  const runtimes = all.filter(({ manifest }) => manifest.name === (runtimeName ?? manifest.name));
  if (runtimes.length === 0) throw new UsageError(`--runtime ${runtimeName} is not known: see engine runtime list`);

  return firstPresent(isAutomatic(device) ? FALLBACKS : [device], async (wanted) => {
    const { profile, deviceNames } = parseDevice(wanted, profilesOf(all));
    const holders = runtimes.filter((each) => holds(each, profile));
    if (holders.length === 0) throw new DeviceAbsent(lackOfRuntime(profile, runtimeName));
    return firstPresent(holders, (runtime) => {
      const environment = environmentOf(profile, runtime, false);
      return offerOf({ profile, runtime, deviceNames, environment, reason: "a node" });
    });
  });
}

async function offerOf(target: Target): Promise<Offer> {
  const { profile, runtime, deviceNames } = target;
  requireRpc(runtime);
  const same = (a: string, b: string) => a.toLowerCase() === b.toLowerCase();
  const devices = (await askWorker(target, "devices", target))
    .filter(({ registry }) => same(registry, profile.registry))
    .filter(({ name }) => deviceNames?.some((each) => same(each, name)) ?? true);
  return { target, devices };
}

function requireRpc(runtime: Runtime): void {
  const { name, capabilities } = runtime.manifest;
  if (capabilities.includes("node") && libraryIn(runtime, RPC_LIBRARY)) return;
  throw new DeviceAbsent(`the runtime ${name} cannot be a node: build it with -DGGML_RPC=ON and add it again`);
}
