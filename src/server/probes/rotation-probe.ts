import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Comparison } from "../../common/inference/comparison.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec, Target } from "../../common/protocol/worker.ts";
import { messageOf } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { cachePath } from "../../common/support/paths.ts";
import { rememberJson } from "../../common/support/stored-json.ts";
import { readFacts } from "../../models/facts.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { isHadamardRotated } from "../../models/hadamard/stamp.ts";
import { writeSynthetic } from "../../models/synthetic/write.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { settingsOn } from "../routing/requirements.ts";
import { situationOf, targetsOf } from "../routing/targets.ts";
import { nameOf } from "../supervisor/process.ts";
import { Trial } from "../supervisor/trial.ts";

const FORMAT = 1;

/** A backend has one kernel for a batch and another for a single token, and both must rotate. */
const BATCHES = [16, 1, 1, 1, 1];

/** Four-bit activations are coarse, so a runtime need only be this much nearer the rotated result than the other. */
const NEARER = 3;

/** Throws `DeviceAbsent` unless the spec's target rotates a stamped model's activations. The answer is cached. */
export async function requireRotation({ target, model }: LoadSpec): Promise<void> {
  // It throws for a stamp that no runtime could honour.
  isHadamardRotated(await readGguf(model.path));
  const shape = model.experts > 0 ? "moe" : "dense";
  const key = contentKey(
    target.runtime.manifest.hash,
    JSON.stringify([target.profile.name, target.profile.rotated, shape]),
  );
  const path = cachePath("probes", `rotation-${key}.json`);
  const stored = await Bun.file(path)
    .json()
    .catch(() => undefined);
  const known = stored?.format === FORMAT;
  const rotates = known ? stored.rotates === true : await probe(target, shape);
  if (!known) await rememberJson(path, { format: FORMAT, rotates });
  if (rotates) return;
  const way = `use --runtime ${BUILT_IN}, or a file without the stamp`;
  throw new DeviceAbsent(
    `${nameOf(target)} does not rotate, and would make garbage of a Hadamard-rotated file: ${way}`,
  );
}

/** Runs a tiny stamped model on the target, and the same weights with and without the stamp on the built-in runtime. */
async function probe(target: Target, shape: "dense" | "moe"): Promise<boolean> {
  const folder = await mkdtemp(join(tmpdir(), "engine-probe-"));
  try {
    const [stamped, plain] = [join(folder, "stamped.gguf"), join(folder, "plain.gguf")];
    await writeSynthetic(stamped, shape, { type: "Q4_0", headType: "Q6_K", hadamard: true });
    await writeSynthetic(plain, shape, { type: "Q4_0", headType: "Q6_K" });
    const tried = await logitsOf(stamped, target).catch((error) => {
      throw error instanceof DeviceAbsent
        ? error
        : new DeviceAbsent(`${nameOf(target)} fails on a small Hadamard-rotated model: ${messageOf(error)}`);
    });
    const [rotated, unrotated] = await Promise.all([logitsOf(stamped), logitsOf(plain)]);
    return tried.every((_, index) => NEARER * distance(tried, rotated, index) < distance(tried, unrotated, index));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** The logits after each batch, by default on the built-in runtime's CPU. */
async function logitsOf(path: string, given?: Target): Promise<Float32Array[]> {
  const small = { contextSize: 256, parallel: 1, threads: 1, device: "cpu", runtime: BUILT_IN };
  const settings: ModelSettings = { ...DEFAULT_SETTINGS, ...small, path, draft: { kind: "none" } };
  const model = await readFacts(path);
  const situation = await situationOf(settings, model);
  const [target] = given ? [given] : targetsOf(situation);
  if (!target) throw new Error("the built-in runtime has no CPU");
  await using trial = await Trial.open(
    { target, model, settings: settingsOn(target.profile, settings, situation.model) },
    1,
  );
  const logits: Float32Array[] = [];
  let position = 0;
  for (const length of BATCHES) {
    const tokens = Array.from({ length }, (_, index) => 65 + position + index);
    logits.push(...(await trial.compute([{ slot: 0, position, tokens, rows: 1 }])));
    position += length;
  }
  return logits;
}

function distance(logits: Float32Array[], reference: Float32Array[], index: number): number {
  const comparison = new Comparison();
  comparison.add(logits[index] ?? new Float32Array(), reference[index] ?? new Float32Array(), [0]);
  return comparison.result().klDivergence;
}
