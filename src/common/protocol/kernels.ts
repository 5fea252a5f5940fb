import type { DeviceLimits, Finding } from "../../runtime/probes/kernels/measurements.ts";
import type { Probe } from "../../runtime/probes/kernels/probe.ts";
import type { Site } from "../../runtime/probes/verdict.ts";
import type { ModelSettings } from "../inference/settings.ts";
import type { Target } from "./load.ts";

/** The calls to the prober, a process that opens a device and loads no model. */
export interface ProbeCalls {
  /** Identifies the target's driver and devices. */
  site(job: { target: Target; split: ModelSettings["split"] }): Site;
  /** Compares one of our kernels with llama.cpp's. `nodes` are all of `--rpc` if the device is on one, or else none. */
  compare(job: { target: Target; nodes: string[]; device: string; probe: Probe }): Finding | undefined;
  limits(job: { target: Target; device: string }): DeviceLimits;
}
