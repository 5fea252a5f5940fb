import { type Static, Type } from "@sinclair/typebox";

/** What a runtime can do beyond what every llama.cpp does. Code asks these, and never a runtime's name. */
export const RuntimeTraits = Type.Object({
  /**
   * Which cells of a shared KV pool a token reads. `paged` is our attention, in which it reads only its own sequence's.
   * With upstream's `rows` it does so only in a batch of equally long chunks. With `pool` it reads them all.
   */
  attention: Type.Union([Type.Literal("paged"), Type.Literal("rows"), Type.Literal("pool")]),
  /** Whether it reads a file's Hadamard stamp, and rotates in the model's graph. */
  readsStamp: Type.Boolean(),
  /** Whether it can leave tables that are only looked up in the file. */
  lazyTensors: Type.Boolean(),
  /** Whether it stops an MTP head's passes once the draft has its length. Upstream always makes all of them. */
  stopsHead: Type.Boolean(),
  /** Whether its RPC backend asks a node which operations it can run. */
  asksNodes: Type.Boolean(),
  /** False if its HRX backend keeps compiled kernels in memory only, as AMD's own build does. */
  keepsKernels: Type.Boolean(),
  /** Whether its ROCm backend has the 4-bit products that speed up the prompts of Hadamard-rotated files. */
  hasW4a4: Type.Boolean(),
});
export type RuntimeTraits = Static<typeof RuntimeTraits>;
