// llama.cpp's public API says only that a call failed, and nothing of what it chose by itself. The rest is in its log,
// and this is the one place that reads that text. The tests hold each pattern to the pinned source.

/** What a runtime lacks to load a model file. */
export type Unsupported = { kind: "architecture"; name: string } | { kind: "tensorType"; id: number };

/** What the message of a failed load says that the runtime lacks, if that is why it failed. */
export function unsupportedIn(message: string): Unsupported | undefined {
  const name = /unknown model architecture: '(.*)'/.exec(message)?.[1];
  if (name !== undefined) return { kind: "architecture", name };
  const id = /has invalid ggml type (\d+)/.exec(message)?.[1];
  return id === undefined ? undefined : { kind: "tensorType", id: Number(id) };
}

export interface Warnings {
  /** Whether llama.cpp has turned off flash attention, or its attention by rows, because a device cannot run it. */
  attentionFellBack: boolean;
  /** Of its many warnings, those that say that replies may be worse, or that a setting is not as asked. */
  notable: string[];
}

const NOTABLE = /may be degraded|suboptimal|missing pre-tokenizer|forcing off|bad metadata override/i;

/** Reads the warnings that llama.cpp has logged, which are given a line each. */
export function readWarnings(log = ""): Warnings {
  const lines = log.split("\n").filter((line) => NOTABLE.test(line));
  return {
    attentionFellBack: /Flash Attention.* not supported/.test(log),
    // Each line starts with the name of the function that logged it.
    notable: [...new Set(lines.map((line) => line.replace(/^\S+: +/, "")))],
  };
}
