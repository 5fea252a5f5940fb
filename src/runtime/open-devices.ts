import type { ModelSettings } from "../common/inference/settings.ts";
import { DeviceAbsent } from "../common/ipc/calls.ts";
import type { Target } from "../common/protocol/load.ts";
import { messageOf, UserError } from "../common/support/errors.ts";
import { Core, type NativeDevice } from "./core/core.ts";
import { DriverCaches, driverFingerprint } from "./driver-cache.ts";
import { BUILT_IN } from "./embedded.ts";
import { libraryIn, type Runtime } from "./manifest.ts";
import { describeNodeDevice, type NodeDevice } from "./node/description.ts";

const NODE_CHECK_MS = 2000;

export interface OpenDevices {
  core: Core;
  /** The devices that take the model's layers; none on the CPU. */
  offload: NativeDevice[];
  /** The device that the target names. */
  main: NativeDevice;
  /** Changes with the drivers' version. */
  driver: string;
  caches: DriverCaches;
  /** By name, those of `offload` that are on nodes. One whose node does not describe it has `undefined`. */
  onNodes: Map<string, NodeDevice | undefined>;
}

/** Loads a target's runtime and backends into this process. Throws `DeviceAbsent` if its device is not there. */
export function openDevices(
  { runtime, profile, deviceNames }: Target,
  nodes: string[],
  split?: ModelSettings["split"],
): OpenDevices {
  const caches = new DriverCaches(profile);
  const core = openCore(runtime);
  const absent = (why: string) => new DeviceAbsent(profile.advice ? `${why}; ${profile.advice}` : why);
  const registered = () =>
    core.devices().filter(({ registry }) => registry.toLowerCase() === profile.registry.toLowerCase());
  try {
    if (profile.library && registered().length === 0)
      core.loadBackend(libraryIn(runtime, profile.library) ?? profile.library);
  } catch (error) {
    throw absent(`${profile.library} does not load (${messageOf(error).replace(`${runtime.folder}/`, "")})`);
  }

  const present = registered();
  const only = split?.mode === "none" ? (split.main ?? 0) : undefined;
  const wanted = Math.max(1, (only === undefined ? (split?.shares?.length ?? 0) : only + 1) - nodes.length);
  const chosen = deviceNames?.map((name) => named(name, present)) ?? present.slice(0, wanted);
  const [main] = chosen;
  if (!main) throw absent(`${profile.registry} finds no device`);
  const local = chosen.filter(({ kind }) => kind === "gpu" || kind === "integrated");
  const remote = connect(core, nodes, runtime);
  const all = [...remote, ...local];
  const sole = only === undefined ? undefined : (all[only] ?? all.at(-1));
  const offload = sole ? [sole] : all;
  const describe = (name: string) =>
    runtime.manifest.capabilities.includes("node") ? describeNodeDevice(core, name) : undefined;
  return {
    core,
    main: sole && local.includes(sole) ? sole : main,
    caches,
    driver: driverFingerprint(runtime.folder),
    offload,
    onNodes: new Map(remote.filter((each) => offload.includes(each)).map(({ name }) => [name, describe(name)])),
  };

  function named(name: string, devices: NativeDevice[]): NativeDevice {
    const device = devices.find((each) => each.name.toLowerCase() === name.toLowerCase());
    if (device) return device;
    const others = devices.map((each) => each.name).join(", ");
    throw others ? new DeviceAbsent(`there is no ${name}, only ${others}`) : absent(`there is no ${name}`);
  }
}

function openCore({ folder, manifest }: Runtime): Core {
  try {
    const core = new Core(folder);
    core.dieWithParent();
    core.loadCpu();
    return core;
  } catch (error) {
    const way = "install what it lacks, or make it again with engine runtime add";
    throw new DeviceAbsent(`the runtime ${manifest.name} does not load (${messageOf(error)}): ${way}`);
  }
}

function connect(core: Core, nodes: string[], { manifest }: Runtime): NativeDevice[] {
  if (nodes.length === 0) return [];
  core.loadBackend("libggml-rpc.so");
  for (const node of nodes) {
    try {
      core.connect(node);
    } catch (error) {
      throw new UserError(`cannot use the node ${node} (${messageOf(error)}): start engine node there`);
    }
  }
  // Asking a lost node for its memory aborts this worker, so /health shows the loss before a request meets it. The
  // built-in runtime pings its nodes itself.
  if (manifest.name !== BUILT_IN) setInterval(() => core.devices(), NODE_CHECK_MS).unref();
  return core.devices().filter(({ name }) => name.startsWith("RPC"));
}
