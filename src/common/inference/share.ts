import type { ModelSettings } from "./settings.ts";

/** With shorter shares, conversations slow each other little, and most would soon outgrow theirs. */
export const LEAST_SHARE = 8192;

/** llama.cpp rounds a slot's cells up to a multiple of this. */
const CELL_PADDING = 256;

/** The cells that each slot has to itself, if these settings divide a context of so many among the slots. */
export function shareOf(settings: ModelSettings, cells = settings.contextSize ?? 0): number | undefined {
  const { divideContext, unifiedKv, task, parallel } = settings;
  const divides = divideContext && unifiedKv === undefined && task === "generate" && parallel > 1;
  const share = Math.floor(cells / parallel / CELL_PADDING) * CELL_PADDING;
  return divides && share >= LEAST_SHARE ? share : undefined;
}
