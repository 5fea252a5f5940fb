import { formatBytes } from "../common/support/units.ts";
import type { Gguf, GgufTensor } from "./gguf/read.ts";

/** The memory for those of a mixture's experts that are not left in the file. */
export interface ExpertCacheSize {
  bytes: number;
  expertsPerLayer: number;
}

/** The tensors that an expert cache leaves in the file: those of a mixture's routed experts. */
export function expertTensors({ tensors }: Pick<Gguf, "tensors">): GgufTensor[] {
  return tensors.filter(({ name }) => /\.ffn_(gate|up|gate_up|down)_exps\./.test(name));
}

export function expertBytes(gguf: Pick<Gguf, "tensors">): number {
  return expertTensors(gguf).reduce((sum, { bytes }) => sum + bytes, 0);
}

export function describeExpertCache({ bytes, expertsPerLayer }: ExpertCacheSize, experts: number): string {
  return `${formatBytes(bytes)} of memory holds ${expertsPerLayer} of each layer's ${experts}`;
}
