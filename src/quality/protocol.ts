import type { LoadSpec } from "../protocol/worker.ts";
import type { LogitsSource } from "./measure.ts";

export interface LogitsModel extends Pick<LogitsSource, "vocabularyKey" | "start"> {
  /** The ggml name of the device that it is loaded on. */
  device: string;
}

/** Calls to the process that holds a model to be judged. */
export interface LogitsCalls {
  load(spec: LoadSpec & { cells: number }): LogitsModel;
  tokenize(text: string): number[];
  logits(request: { tokens: number[]; position: number; rows: number }): Float32Array;
}
