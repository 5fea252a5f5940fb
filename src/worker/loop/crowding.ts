import type { LoadSpec } from "../../common/protocol/worker.ts";
import type { Context } from "../../runtime/core/context.ts";
import type { Chunk } from "../scheduler/types.ts";
import { hasUpstreamRows } from "./splits.ts";

/** A prompt's chunk is slowed severalfold by this many cells of other sequences, if they also outnumber its own. */
const CROWDED = { tokens: 64, cells: 16_384 };

export type CrowdingCheck = (chunks: readonly Pick<Chunk, "position" | "tokens">[], usedCells: number) => void;

/** For a runtime whose tokens attend over the whole pool, as on ROCm: warns once, when that begins to cost much. */
export async function crowdingCheck(
  spec: LoadSpec,
  context: Context,
  warn: (message: string) => void,
): Promise<CrowdingCheck | undefined> {
  const { runtime, profile } = spec.target;
  // A user who names the layout has chosen it, and a device that requires one pool has named it too.
  const isOpen = spec.settings.unifiedKv === undefined;
  if (!isOpen || runtime.traits.attention === "paged" || (await hasUpstreamRows(spec, context))) return undefined;
  let warned = false;
  return (chunks, usedCells) => {
    const isSlowed = ({ position, tokens: { length } }: (typeof chunks)[number]) =>
      length >= CROWDED.tokens && usedCells - position >= Math.max(CROWDED.cells, position);
    if (warned || !chunks.some(isSlowed)) return;
    warned = true;
    warn(
      `on ${profile.name} each token attends over every conversation in the KV pool, so long ones slow each other: ` +
        "--no-kv-unified avoids that, but limits each request to an even share of the context",
    );
  };
}
