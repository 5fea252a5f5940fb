/** What a runtime can do beyond what every llama.cpp does. Code asks these, and never a runtime's name. */
export interface RuntimeTraits {
  /**
   * Which cells of a shared KV pool a token reads. `paged` is our attention, in which it reads only its own sequence's.
   * With upstream's `rows` it does so only in a batch of equally long chunks. With `pool` it reads them all.
   */
  attention: "paged" | "rows" | "pool";
  /** Whether it reads a file's Hadamard stamp, and rotates in the model's graph. */
  readsStamp: boolean;
  /** Whether it can leave tables that are only looked up in the file. */
  lazyTensors: boolean;
  /** Whether it stops an MTP head's passes once the draft has its length. Upstream always makes all of them. */
  stopsHead: boolean;
  /** Whether its RPC backend asks a node which operations it can run. */
  asksNodes: boolean;
  /** Whether its backend keeps compiled kernels on disk, for a backend that does so in some builds only. */
  keepsKernels: boolean;
}
