import type { StepObserver } from "./step-record.ts";

/** A prompt's chunk is slowed severalfold by this many cells of other sequences, if they also outnumber its own. */
const CROWDED = { tokens: 64, cells: 16_384 };

/** For a device whose tokens attend over the whole pool, as ROCm's do: warns once, when that begins to cost much. */
export function crowdingWarning(device: string, warn: (message: string) => void): StepObserver {
  let warned = false;
  return {
    afterStep({ plan, load }) {
      const isSlowed = ({ position, tokens }: (typeof plan.chunks)[number]) =>
        tokens.length >= CROWDED.tokens && load.usedCells - position >= Math.max(CROWDED.cells, position);
      if (warned || !plan.chunks.some(isSlowed)) return;
      warned = true;
      warn(
        `on ${device} each token attends over every conversation in the KV pool, so long ones slow each other: ` +
          "--no-kv-unified avoids that, but limits each request to an even share of the context",
      );
    },
  };
}
