import { readdir } from "node:fs/promises";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { writeAtomically } from "../../../common/support/atomic.ts";
import { cachePath } from "../../../common/support/paths.ts";
import { Verdict } from "./verdicts.ts";

/** What the probes found for one model's shapes on one device. A record of any other format counts as none. */
const KernelRecord = Type.Object({
  format: Type.Literal(1),
  device: Type.String(),
  description: Type.String(),
  model: Type.String(),
  /** The runtime's hash. */
  runtime: Type.String(),
  date: Type.String(),
  verdicts: Type.Array(Verdict),
  /** Set after a first crash or hang. The probes then run once more, at the next start. */
  tentative: Type.Optional(Type.Literal(true)),
});
export type KernelRecord = Static<typeof KernelRecord>;

const SUFFIX = ".kernels.json";

export async function readKernelRecord(key: string): Promise<KernelRecord | undefined> {
  const stored: unknown = await Bun.file(cachePath("warm", key + SUFFIX))
    .json()
    .catch(() => undefined);
  return Value.Check(KernelRecord, stored) ? stored : undefined;
}

export async function writeKernelRecord(key: string, record: KernelRecord): Promise<void> {
  await writeAtomically(cachePath("warm", key + SUFFIX), (temporary) => Bun.write(temporary, JSON.stringify(record)));
}

/** The records of these runtimes, the oldest first. */
export async function kernelRecordsOf(runtimes: string[]): Promise<KernelRecord[]> {
  const names = await readdir(cachePath("warm")).catch(() => []);
  const keys = names.filter((name) => name.endsWith(SUFFIX)).map((name) => name.slice(0, -SUFFIX.length));
  const records = await Promise.all(keys.map(readKernelRecord));
  return records
    .flatMap((record) => (record && runtimes.includes(record.runtime) ? [record] : []))
    .sort((a, b) => a.date.localeCompare(b.date));
}
