import { MiB } from "../../../common/support/units.ts";
import type { Operation } from "../../kernels/operations.ts";
import type { Selection } from "../../kernels/selection.ts";
import type { Candidate } from "./measurements.ts";

/** A first load only checks that each kernel's default is right. `engine warm` also times its variants. */
export type Effort = "check" | "tune";

/** A comparison of one of our kernels with what would run in its place. */
export interface Probe extends Candidate {
  ours: Selection;
  theirs: Selection;
  /** The same as `ours`, but each with one variant of the kernel's tile. */
  variants?: Selection[];
  /** Set if the kernel is to be left out on a device with no matrix units. */
  needsMatrices?: boolean;
  /** Small operations. The CPU judges those, since llama.cpp's shaders can overflow and take long to compile. */
  checks: Operation[];
  /** Operations of the model's own size, whose times are added up. Their results must agree with those of `theirs`. */
  timed: Operation[];
}

/** The operands of a timed operation are repeated up to this size, so that they do not fit in a GPU's caches. */
export const TIMED_BYTES = 192 * MiB;
export const MOST_COPIES = 32;

export function repeated(operation: Operation, bytes: number): Operation {
  return { ...operation, copies: Math.min(Math.ceil(TIMED_BYTES / bytes), MOST_COPIES) };
}
