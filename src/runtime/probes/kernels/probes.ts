import type { Gguf } from "../../../models/gguf/read.ts";
import { isHadamardRotated } from "../../../models/hadamard/stamp.ts";
import type { DeltaHeads, Operation } from "../../kernels/operations.ts";
import { NO_KERNELS, PRODUCT_TYPES } from "../../kernels/selection.ts";
import { attentionLayers, attentionProbes, type CacheTypes } from "./attention.ts";
import { deltaHeads } from "./delta-net.ts";
import { type Effort, MOST_COPIES, type Probe } from "./probe.ts";
import { chunkProbes, headProbe, productProbes } from "./products.ts";
import { sparseProbes } from "./sparse.ts";
import { weightsOf } from "./weights.ts";
import { zayaSteps } from "./zaya-steps.ts";

/** The probes for a model. The shapes of `others` that run beside it, such as a drafter, are checked too. */
export function probesFor(model: Gguf, others: Gguf[], cache: CacheTypes, effort: Effort): Probe[] {
  const all = [model, ...others];
  const choices = model.metadata.number(`${model.metadata.string("general.architecture")}.expert_used_count`) ?? 1;
  const weights = weightsOf(
    model.tensors,
    others.flatMap(({ tensors }) => tensors),
    choices,
  );
  const headTypes = PRODUCT_TYPES.filter((type) =>
    model.tensors.some((each) => /attn_([kv]_b|output_a)\./.test(each.name) && each.type === type.toUpperCase()),
  );
  const fused = [
    ...deltaNetProbes(all.flatMap(deltaHeads)),
    ...(all.some(isHadamardRotated) ? [rotationProbe()] : []),
    ...zayaProbes(all.flatMap(zayaSteps)),
  ];
  return [
    ...attentionProbes(
      all.flatMap((each) => attentionLayers(each, cache)),
      effort,
    ),
    ...sparseProbes(model, cache),
    ...weights.flatMap((each) => productProbes(each, effort)),
    ...(headTypes.length > 0 ? [headProbe(headTypes)] : []),
    ...(effort === "tune"
      ? [...weights.slice(-1).flatMap(chunkProbes), ...fused]
      : fused.map((probe) => ({ ...probe, timed: [] }))),
  ];
}

function deltaNetProbes(shapes: DeltaHeads[]): Probe[] {
  const [main] = shapes;
  if (!main) return [];
  const checks = shapes.flatMap((heads): Operation[] => [
    { kind: "deltaNet", ...heads, sequences: 2, tokens: 1 },
    { kind: "deltaNet", ...heads, sequences: 1, tokens: 12, drafts: 10, accepted: 5 },
    // On a large GPU, a prompt's heads are divided among workgroups.
    { kind: "deltaNet", ...heads, sequences: 1, tokens: 40, checkpoint: 35 },
  ]);
  const timed = [1, 64].map((tokens): Operation => ({ kind: "deltaNet", ...main, sequences: 1, tokens, copies: 8 }));
  return [{ kernel: "deltaNet", ours: { ...NO_KERNELS, deltaNet: true }, theirs: NO_KERNELS, checks, timed }];
}

function rotationProbe(): Probe {
  const checks = (["none", "norm", "swiglu"] as const).map(
    (before): Operation => ({ kind: "rotation", before, width: 4096, tokens: 4 }),
  );
  const timed = checks.map((operation) => ({ ...operation, copies: MOST_COPIES }));
  return { kernel: "hadamard", ours: { ...NO_KERNELS, hadamard: true }, theirs: NO_KERNELS, checks, timed };
}

function zayaProbes(checks: Operation[]): Probe[] {
  if (checks.length === 0) return [];
  const timed = checks.map((operation) => ({ ...operation, copies: MOST_COPIES / 2 }));
  return [{ kernel: "zaya", ours: { ...NO_KERNELS, zaya: true }, theirs: NO_KERNELS, checks, timed }];
}
