// The results of `engine check` and `engine gates`. The user ran these, and they decide what `auto` chooses. So they are
// kept in the data folder, apart from the verdicts of probes, which are a cache.
import { existsSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { hostname } from "node:os";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { Target } from "../../common/protocol/load.ts";
import { writeAtomically } from "../../common/support/atomic.ts";
import { UserError } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { dataPath } from "../../common/support/paths.ts";
import { readStoredJson } from "../../common/support/stored-json.ts";

const Place = Type.Object({ device: Type.String(), runtime: Type.String(), runtimeHash: Type.String() });

/** The latest `engine check` of one architecture on one device and runtime. `unmapped` means that the runtime lacks it. */
const CheckRecord = Type.Object({
  ...Place.properties,
  architecture: Type.String(),
  result: Type.Union([Type.Literal("checked"), Type.Literal("failed"), Type.Literal("unmapped")]),
  model: Type.String(),
  date: Type.String(),
});

/** The latest `engine gates` of one pair of devices. */
const GatesRecord = Type.Object({
  candidate: Place,
  baseline: Place,
  passed: Type.Boolean(),
  machine: Type.String(),
  date: Type.String(),
});

const Registry = Type.Object({
  format: Type.Literal(1),
  checks: Type.Array(CheckRecord),
  gates: Type.Array(GatesRecord),
});

export type Place = Static<typeof Place>;
export type CheckRecord = Static<typeof CheckRecord>;
export type GatesRecord = Static<typeof GatesRecord>;
export type Registry = Static<typeof Registry>;

export const EMPTY_REGISTRY: Registry = { format: 1, checks: [], gates: [] };

export function placeOf({ profile, runtime }: Pick<Target, "profile" | "runtime">): Place {
  return { device: profile.name, runtime: runtime.manifest.name, runtimeHash: runtime.manifest.hash };
}

/** Gates that were run on another machine are left out. */
export async function readRegistry(): Promise<Registry> {
  const registry = await readWhole();
  return { ...registry, gates: registry.gates.filter(({ machine }) => machine === machineKey()) };
}

export function recordCheck(check: Omit<CheckRecord, "date">): Promise<void> {
  const replaced = ({ device, runtime, architecture }: CheckRecord) =>
    device === check.device && runtime === check.runtime && architecture === check.architecture;
  const record = { ...check, date: new Date().toISOString() };
  return update((old) => ({ ...old, checks: [...old.checks.filter((each) => !replaced(each)), record] }));
}

export function recordGates(gates: Omit<GatesRecord, "date" | "machine">): Promise<void> {
  const record = { ...gates, machine: machineKey(), date: new Date().toISOString() };
  const pair = ({ candidate, baseline, machine }: GatesRecord) => `${candidate.device} ${baseline.device} ${machine}`;
  return update((old) => ({ ...old, gates: [...old.gates.filter((each) => pair(each) !== pair(record)), record] }));
}

/** Deletes all checks or all gates, and returns how many there were. */
export async function clearRecords(list: "checks" | "gates"): Promise<number> {
  let count = 0;
  await update((old) => {
    count = old[list].length;
    return { ...old, [list]: [] };
  });
  return count;
}

/** Deletes both lists, even from a file that is damaged, and returns how many records could be read. */
export async function clearRegistry(): Promise<number> {
  const { checks, gates } = await readWhole().catch(() => EMPTY_REGISTRY);
  await write(async () => EMPTY_REGISTRY);
  return checks.length + gates.length;
}

function registryPath(): string {
  return dataPath("registry.json");
}

async function readWhole(): Promise<Registry> {
  const path = registryPath();
  if (!existsSync(path)) return EMPTY_REGISTRY;
  const registry = await readStoredJson(path);
  if (Value.Check(Registry, registry)) return registry;
  const way = "run engine devices --clear all, and then engine check and gates again";
  throw new UserError(`${path} is damaged or from a newer engine: ${way}`);
}

function update(change: (registry: Registry) => Registry): Promise<void> {
  return write(async () => change(await readWhole()));
}

/** `next` runs under a lock, so that two commands that end together both keep their records. */
async function write(next: () => Promise<Registry>): Promise<void> {
  const { lock } = await import("proper-lockfile");
  await mkdir(dataPath(), { recursive: true });
  const release = await lock(registryPath(), { realpath: false, retries: 10 });
  try {
    const text = `${JSON.stringify(await next(), null, 2)}\n`;
    await writeAtomically(registryPath(), (temporary) => Bun.write(temporary, text));
  } finally {
    await release();
  }
}

function machineKey(): string {
  const identity = existsSync("/etc/machine-id") ? readFileSync("/etc/machine-id", "utf8").trim() : "";
  return contentKey("engine", identity || hostname());
}
