import type { GgufTensor } from "../../../models/gguf/read.ts";
import { PRODUCT_TYPES, type WeightShape } from "../../kernels/selection.ts";

/** The weights of one kernel. For experts, `choices` is how many a token uses. */
export interface Weights {
  /** The tensors of the model's layers. */
  tensors: (WeightShape & { bytes: number; isDown: boolean })[];
  /** The types of all tensors, also those of a drafter. The type with the most bytes in the layers comes first. */
  types: string[];
  choices?: number;
}

/** Sorts a model's tensors that our products read into dense ones and experts'. `others` run beside the model. */
export function weightsOf(own: GgufTensor[], others: GgufTensor[], choices: number): Weights[] {
  const isExperts = ({ name }: GgufTensor) => name.includes("_exps.weight");
  const isDense = ({ shape }: GgufTensor) => shape.length > 1 && (shape[2] ?? 1) === 1;
  return [isDense, isExperts].flatMap((isOfKind) => {
    const readable = (tensors: GgufTensor[]) =>
      tensors.filter(isOfKind).flatMap(({ name, type, shape: [width = 0, rows = 0, experts = 1], bytes }) => {
        const known = PRODUCT_TYPES.find((each) => each.toUpperCase() === type);
        return known ? [{ type: known, width, rows, experts, bytes, isDown: name.includes("ffn_down") }] : [];
      });
    const tensors = readable(own.filter(({ name }) => name.startsWith("blk.")));
    const types = [...new Set(readable([...own, ...others]).map(({ type }) => type))]
      .map((type) => ({ type, share: shareOf(tensors, { type }) }))
      .sort((a, b) => b.share - a.share)
      .map(({ type }) => type);
    return tensors.length > 0 ? [{ tensors, types, choices: isOfKind === isExperts ? choices : undefined }] : [];
  });
}

/** The fraction of the bytes that are in tensors with these properties. */
export function shareOf(tensors: Weights["tensors"], properties: Partial<WeightShape>): number {
  const bytesOf = (some: Weights["tensors"]) => some.reduce((sum, { bytes }) => sum + bytes, 0);
  return bytesOf(tensors.filter((tensor) => Bun.deepMatch(properties, tensor))) / bytesOf(tensors);
}
