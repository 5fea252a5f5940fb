import { type Static, type TSchema, Type } from "@sinclair/typebox";
import type { ProbeName } from "./names.ts";

/**
 * `inconclusive` is for a result that a passing condition may have caused, such as a busy GPU or a lack of memory. It
 * holds for the present start only.
 */
export const Result = Type.Union([Type.Literal("pass"), Type.Literal("fail"), Type.Literal("inconclusive")]);

/** What a probe found. */
export interface Verdict<Evidence> {
  result: Static<typeof Result>;
  /** The reason for the result, worded to follow "since". */
  why?: string;
  /** What the probe's caller needs in order to act on the result. */
  evidence: Evidence;
}

/** The runtime, driver and device on which a probe runs. */
export interface Site {
  runtime: { name: string; hash: string };
  driver: string;
  /** Devices with the same description share their verdicts. The name is for display. */
  device: { name: string; description: string };
}

/** What a verdict is stored under. */
export interface Key<Evidence extends TSchema> {
  probe: ProbeName;
  site: Site;
  /** All that the result depends on in the model and its settings, as JSON. Models of one kind share a verdict. */
  kind: unknown;
  /** The model or architecture to show in lists. It is no part of the key. */
  model?: string;
  /** A stored verdict whose evidence does not fit this schema is a miss. */
  evidence: Evidence;
}
