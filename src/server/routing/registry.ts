import { existsSync, readFileSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { hostname } from "node:os";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { Target } from "../../common/protocol/worker.ts";
import { writeAtomically } from "../../common/support/atomic.ts";
import { UserError } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { dataPath } from "../../common/support/paths.ts";
import { readStoredJson } from "../../common/support/stored-json.ts";

const Place = Type.Object({ device: Type.String(), runtime: Type.String(), runtimeHash: Type.String() });

/** The latest `engine check` of one architecture on one device and runtime. All but `unmapped` ones are mapped. */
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
/** The evidence that has been gathered on devices. */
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

function registryPath(): string {
  return dataPath("registry.json");
}

async function readWhole(): Promise<Registry> {
  const path = registryPath();
  if (!existsSync(path)) return EMPTY_REGISTRY;
  const registry = await readStoredJson(path);
  if (Value.Check(Registry, registry)) return registry;
  throw new UserError(`${path} is damaged or from a newer engine: delete it, and run engine check and gates again`);
}

async function update(change: (registry: Registry) => Registry): Promise<void> {
  const { lock } = await import("proper-lockfile");
  await mkdir(dataPath(), { recursive: true });
  const release = await lock(registryPath(), { realpath: false, retries: 10 });
  try {
    const text = `${JSON.stringify(change(await readWhole()), null, 2)}\n`;
    await writeAtomically(registryPath(), (temporary) => Bun.write(temporary, text));
  } finally {
    await release();
  }
}

function machineKey(): string {
  const identity = existsSync("/etc/machine-id") ? readFileSync("/etc/machine-id", "utf8").trim() : "";
  return contentKey("engine", identity || hostname());
}
