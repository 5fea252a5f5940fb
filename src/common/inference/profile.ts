/** What the engine knows of a kind of device: one file of `config/devices/`. */
export interface DeviceProfile {
  /** As `--device` spells it. */
  name: string;
  /** The ggml registry that its devices belong to. */
  registry: string;
  /** The backend to load, beside the CPU's. */
  library?: string;
  /** Where that backend comes from, if not with the built-in runtime. */
  source?: string;
  /** What to do when the backend finds no device. */
  advice?: string;
  /** The worker's variables, unless the user has set them. */
  environment: Record<string, string>;
  /** Further variables. Each is set to the first file that matches one of its patterns. */
  locations?: Record<string, string[]>;
  /** The settings without which the backend fails. */
  requires?: { flashAttention?: boolean; f16Kv?: boolean; unifiedKv?: boolean };
  /**
   * Set where the backend does not read a file's Hadamard stamp, but has variables that rotate every Q4_0 matrix product
   * of the process. `auto` prefers such a device for a stamped file.
   */
  rotated?: { environment: Record<string, string>; expertBatchSize: number };
  /** The default micro-batch, and the most that a step takes on while any request is decoding. */
  batchSize: number;
  busyBatchSize: number;
  /** The longer micro-batches that are chosen where they pay and there is memory for them, the longest first. */
  longBatchSizes?: number[];
  sequencesPerBatch?: number;
  /** The longest context that the backend takes. */
  mostCells?: number;
  /** For a backend that calls integrated GPUs cards too: a pattern that matches the descriptions of real cards. */
  cards?: string;
  /** Whether the backend uses only one of an integrated AMD GPU's two heaps, as all that go through `/dev/kfd` do. */
  usesOneHeap?: boolean;
  /** The typical `[tokens, time]` of steps, by which drafts are sized until warm-up has timed the device. */
  stepCosts: Record<"dense" | "experts", number[][]>;
  /** The step costs of a dense model on a CPU that uses our kernels. */
  denseCostsWithKernels?: number[][];
  /** Absent for a device that compiles nothing at run time. */
  shapes?: ShapeProfile;
}

/** What a backend compiles a kernel for. */
export interface ShapeProfile {
  /**
   * `classes`: for ranges of sizes, and the ladder and the depths have a member of each.
   * `exact`: for each token count and padded KV length. Batches are cut to the ladder and hold one sequence.
   */
  kind: string;
  ladder: number[];
  depths: number[];
  /** The variable that moves each driver's disk cache, and the name of our folder for it. */
  caches: Record<string, string>;
  /** The RAM that one compiled shape takes, in a build of the backend that has no disk cache. */
  uncachedMebibytes?: number;
}
