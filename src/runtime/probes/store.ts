// Each verdict has a file of its own, which is replaced atomically. So many processes can write without a lock.
import { readFileSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { writeAtomically } from "../../common/support/atomic.ts";
import { attempt } from "../../common/support/attempt.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { cachePath } from "../../common/support/paths.ts";
import { describeProbe, PROBE_NAMES, type ProbeName } from "./names.ts";
import { type Key, Result, type Verdict } from "./verdict.ts";

const FORMAT = 1;

const StoredVerdict = Type.Object({
  format: Type.Literal(FORMAT),
  probe: Type.Union(PROBE_NAMES.map((name) => Type.Literal(name))),
  runtime: Type.String(),
  runtimeHash: Type.String(),
  device: Type.String(),
  description: Type.String(),
  model: Type.Optional(Type.String()),
  date: Type.String(),
  result: Result,
  why: Type.Optional(Type.String()),
  evidence: Type.Unknown(),
});
export type StoredVerdict = Static<typeof StoredVerdict>;

/**
 * Returns the stored pass or failure, or else runs the probe and stores its verdict. An inconclusive verdict is never
 * reused. It is only handed to the next run, so that a probe can tell a fault that repeats from one that has passed.
 */
export async function verdictOn<Evidence extends TSchema>(
  key: Key<Evidence>,
  run: (inconclusive?: Verdict<Static<Evidence>>) => Promise<Verdict<Static<Evidence>>>,
  warn: (message: string) => void,
): Promise<Verdict<Static<Evidence>>> {
  const earlier = recall(key);
  if (earlier && earlier.result !== "inconclusive") return earlier;
  const verdict = await run(earlier);
  const unstored = await remember(key, verdict);
  const why = verdict.result === "inconclusive" ? verdict.why : unstored;
  const subject = describeProbe({ ...key, device: key.site.device.name });
  if (why) warn(`${subject} will run again at the next start, since ${why}`);
  return verdict;
}

/** The latest verdict under a key, even an inconclusive one. */
export function recall<Evidence extends TSchema>(key: Key<Evidence>): Verdict<Static<Evidence>> | undefined {
  const stored = read(pathOf(key));
  if (!stored) return undefined;
  const { result, why, evidence } = stored;
  return Value.Check(key.evidence, evidence) ? { result, why, evidence } : undefined;
}

/** Stores a verdict. A cache folder that cannot be written is no error: the reason is returned. */
export async function remember<Evidence extends TSchema>(
  key: Key<Evidence>,
  verdict: Verdict<Static<Evidence>>,
): Promise<string | undefined> {
  const { probe, model } = key;
  const { runtime, device } = key.site;
  const stored: StoredVerdict = {
    ...{ format: FORMAT, probe, runtime: runtime.name, runtimeHash: runtime.hash },
    ...{ device: device.name, description: device.description, model, date: new Date().toISOString() },
    ...verdict,
  };
  return writeAtomically(pathOf(key), (temporary) => Bun.write(temporary, JSON.stringify(stored))).then(
    () => undefined,
    (error) => `its result cannot be stored: ${messageOf(error)}`,
  );
}

/** The verdicts on the runtimes that have these hashes, the oldest first. */
export async function storedVerdicts(runtimeHashes: string[]): Promise<StoredVerdict[]> {
  return (await filesOf(PROBE_NAMES))
    .flatMap((path) => read(path) ?? [])
    .filter(({ runtimeHash }) => runtimeHashes.includes(runtimeHash))
    .sort((a, b) => a.date.localeCompare(b.date));
}

/** Deletes the verdicts of these probes, and returns how many there were. */
export async function clearVerdicts(probes: readonly ProbeName[]): Promise<number> {
  const paths = await filesOf(probes);
  for (const path of paths) {
    await rm(path, { force: true }).catch((error) => {
      throw new UserError(`cannot delete ${path}: ${messageOf(error)}`);
    });
  }
  return paths.length;
}

export function pathOf({ probe, site, kind }: Key<TSchema>): string {
  const hash = contentKey(site.runtime.hash, site.driver, site.device.description, JSON.stringify(kind));
  return cachePath("probes", `${probe}-${hash}.json`);
}

async function filesOf(probes: readonly ProbeName[]): Promise<string[]> {
  const names = await readdir(cachePath("probes")).catch(() => []);
  return names
    .filter((name) => name.endsWith(".json") && probes.some((probe) => name.startsWith(`${probe}-`)))
    .map((name) => cachePath("probes", name));
}

/** A file that is missing, damaged or of another format is a miss. */
function read(path: string): StoredVerdict | undefined {
  const stored: unknown = attempt(() => JSON.parse(readFileSync(path, "utf8")));
  return Value.Check(StoredVerdict, stored) ? stored : undefined;
}
