/** Each probe's name, which `engine devices --clear` takes and its files start with. */
export const PROBE_NAMES = ["kernels", "cpu-kernels", "trial", "rotation", "split", "chunks"] as const;
export type ProbeName = (typeof PROBE_NAMES)[number];

const TITLES: Record<ProbeName, string> = {
  kernels: "the probe of engine's kernels",
  "cpu-kernels": "the probe of engine's kernels",
  trial: "the first trial",
  rotation: "the probe of the Hadamard rotation",
  split: "the probe of the split route",
  chunks: "the use of long prompt chunks",
};

/** Such as `the first trial for qwen3 on HRX0`. */
export function describeProbe({ probe, model, device }: { probe: ProbeName; model?: string; device: string }): string {
  return `${TITLES[probe]}${model ? ` for ${model}` : ""} on ${device}`;
}
