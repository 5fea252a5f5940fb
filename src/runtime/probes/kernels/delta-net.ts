import type { Gguf } from "../../../models/gguf/read.ts";
import type { DeltaHeads } from "../../kernels/operations.ts";

/** The architectures and sizes that `kernels/delta-net` takes. */
const ARCHITECTURES = ["qwen35", "qwen35moe", "qwen4exp"];
export const DELTA_HEAD_SIZES = [64, 128];

/** The heads of a model's delta-net layers, as a list that is empty if our kernel is not for it. */
export function deltaHeads({ metadata }: Gguf): DeltaHeads[] {
  const architecture = metadata.string("general.architecture") ?? "";
  const size = (key: string) => metadata.number(`${architecture}.ssm.${key}`) ?? 0;
  const heads = { headSize: size("state_size"), keyHeads: size("group_count"), valueHeads: size("time_step_rank") };
  const fits = DELTA_HEAD_SIZES.includes(heads.headSize) && heads.valueHeads % heads.keyHeads === 0;
  return ARCHITECTURES.includes(architecture) && fits
    ? [{ ...heads, ...(architecture === "qwen4exp" && { sigmoidGates: true }) }]
    : [];
}
