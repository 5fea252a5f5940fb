import { UserError } from "../../common/support/errors.ts";
import type { Gguf, GgufTensor } from "../gguf/read.ts";

/** The key that marks a Hadamard-rotated Q4_0 ("H32") file. Its value is the size of a rotated block. */
export const HADAMARD_STAMP = "onebit.hadamard_q4_0";
export const HADAMARD_BLOCK = 32;

/** The kinds of `blk.N.<kind>.weight` that a writer rotates. */
export const ROTATED_KINDS: ReadonlySet<string> = new Set([
  ...["q", "k", "v", "qkv", "gate", "output"].map((part) => `attn_${part}`),
  ...["q_a", "q_b", "kv_a_mqa", "kv_b", "k_b", "v_b"].map((part) => `attn_${part}`),
  ...["gate", "up", "down"].flatMap((part) => [`ffn_${part}`, `ffn_${part}_exps`, `ffn_${part}_shexp`]),
  "ffn_gate_up_exps",
  "ssm_alpha",
  "ssm_beta",
]);

/** The kinds that we do not rotate, but accept as rotated in files that other tools wrote. */
const ALSO_ACCEPTED: ReadonlySet<string> = new Set(["ssm_out", "ssm_ba", "output"]);

/** A weight's name without its layer and suffix: `attn_q`, `output`. Anything else keeps its whole name. */
export function weightKind(name: string): string {
  return name.match(/^(?:blk\.\d+\.)?(.+)\.weight$/)?.[1] ?? name;
}

/** The tensors that count as rotated if this file has the stamp. */
export function rotatedTensors({ tensors }: Pick<Gguf, "tensors">): GgufTensor[] {
  return tensors.filter(({ name, type }) => type === "Q4_0" && name !== "token_embd.weight");
}

/**
 * Whether a file has the stamp. Such a file gives garbage on a runtime that does not rotate. A stamp that no runtime
 * could support throws a `UserError`. Only the runtime that loads the file knows whether the architecture's graph
 * rotates every weight.
 */
export function isHadamardRotated(gguf: Gguf): boolean {
  const stamp = gguf.metadata.get(HADAMARD_STAMP);
  if (!stamp) return false;
  const refusal = (cause: string) =>
    new UserError(`${gguf.files[0]} ${cause}: make the file again with engine quantize, or use an unrotated one`);

  if ((stamp.type !== "i32" && stamp.type !== "u32") || stamp.value !== HADAMARD_BLOCK) {
    const value = stamp.type === "array" ? "an array" : `${stamp.value} (${stamp.type})`;
    throw refusal(`has the stamp ${HADAMARD_STAMP} = ${value}, and only the 32-bit integer ${HADAMARD_BLOCK} is known`);
  }
  const stray = rotatedTensors(gguf).find(({ name }) => {
    const kind = weightKind(name);
    return !ROTATED_KINDS.has(kind) && !ALSO_ACCEPTED.has(kind);
  });
  if (stray) throw refusal(`is Hadamard-rotated, but its Q4_0 tensor ${stray.name} is of a kind that is never rotated`);
  return true;
}
