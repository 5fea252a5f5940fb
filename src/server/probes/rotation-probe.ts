import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Type } from "@sinclair/typebox";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadSpec, Target } from "../../common/protocol/load.ts";
import { messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { readFacts } from "../../models/facts.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { isHadamardRotated } from "../../models/hadamard/stamp.ts";
import { writeSynthetic } from "../../models/synthetic/write.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { isNearer } from "../../runtime/probes/agreement.ts";
import { verdictOn } from "../../runtime/probes/store.ts";
import type { Verdict } from "../../runtime/probes/verdict.ts";
import { chooseTargets } from "../routing/targets.ts";
import { nameOf } from "../supervisor/process.ts";
import { Trial } from "../supervisor/trial.ts";
import { findSite } from "./find-site.ts";

/** A backend has one kernel for a batch and another for a single token, and both must rotate. */
const BATCHES = [16, 1, 1, 1, 1];

/** Throws `DeviceAbsent` unless the spec's target rotates a stamped model's activations. The verdict is stored. */
export async function requireRotation(spec: LoadSpec): Promise<void> {
  const { target, model } = spec;
  // This throws if the stamp is one that no runtime supports.
  isHadamardRotated(await readGguf(model.path));
  const shape = model.experts > 0 ? "moe" : "dense";
  const kind = [target.profile.name, target.profile.rotated, shape];
  const site = await findSite(spec);
  const key = { probe: "rotation", site, kind, model: `${shape} models`, evidence: Type.Null() } as const;
  const { result } = await verdictOn(key, () => probe(target, shape), log.warn);
  if (result === "pass") return;
  const way = `use --runtime ${BUILT_IN}, or a file without the stamp`;
  throw new DeviceAbsent(
    `${nameOf(target)} does not rotate, and would make garbage of a Hadamard-rotated file: ${way}`,
  );
}

/** Runs a tiny stamped model on the target, and the same weights with and without the stamp on the built-in runtime. */
async function probe(target: Target, shape: "dense" | "moe"): Promise<Verdict<null>> {
  await using folder = await mkdtempDisposable(join(tmpdir(), "engine-probe-"));
  const [stamped, plain] = [join(folder.path, "stamped.gguf"), join(folder.path, "plain.gguf")];
  await writeSynthetic(stamped, shape, { type: "Q4_0", headType: "Q6_K", hadamard: true });
  await writeSynthetic(plain, shape, { type: "Q4_0", headType: "Q6_K" });
  const tried = await logitsOf(stamped, target).catch((error) => {
    throw error instanceof DeviceAbsent
      ? error
      : new DeviceAbsent(`${nameOf(target)} fails on a small Hadamard-rotated model: ${messageOf(error)}`);
  });
  const [rotated, unrotated] = await Promise.all([logitsOf(stamped), logitsOf(plain)]);
  if (isNearer(tried, rotated, unrotated)) return { result: "pass", evidence: null };
  return { result: "fail", why: "it does not rotate", evidence: null };
}

/** The logits after each batch, by default on the built-in runtime's CPU. */
async function logitsOf(path: string, given?: Target): Promise<Float32Array[]> {
  const small = { contextSize: 256, parallel: 1, threads: 1, device: "cpu", runtime: BUILT_IN };
  const settings: ModelSettings = { ...DEFAULT_SETTINGS, ...small, path, draft: { kind: "none" } };
  const model = await readFacts(path);
  const [target] = given ? [given] : await chooseTargets(settings);
  if (!target) throw new Error("the built-in runtime has no CPU");
  await using trial = await Trial.open({ target, model, settings }, 1);
  const logits: Float32Array[] = [];
  let position = 0;
  for (const length of BATCHES) {
    const tokens = Array.from({ length }, (_, index) => 65 + position + index);
    logits.push(...(await trial.compute([{ slot: 0, position, tokens, rows: 1 }])));
    position += length;
  }
  return logits;
}
