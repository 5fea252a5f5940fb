import type { Quality } from "../../common/inference/comparison.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { UserError } from "../../common/support/errors.ts";
import { startProgress } from "../../common/support/progress.ts";
import { chunksOf, measureQuality } from "./measure.ts";
import { openLogits } from "./open.ts";

export interface Trial {
  model: ModelSettings;
  base: ModelSettings;
  text: string;
  chunkTokens: number;
  maxChunks?: number;
}

export interface Verdict extends Quality {
  device: string;
  baseDevice: string;
}

/** Loads both models and compares them over a text, showing progress. */
export async function judge(trial: Trial): Promise<Verdict> {
  await using model = await openLogits(trial.model, trial.chunkTokens);
  const chunks = (await chunksOf(trial.text, model, trial.chunkTokens)).slice(0, trial.maxChunks);
  await using base = await openLogits(trial.base, trial.chunkTokens);

  using progress = startProgress("Comparing", chunks.length * trial.chunkTokens, (count) => `${count} tokens`);
  const quality = await measureQuality(model, base, chunks, () => progress.advance(trial.chunkTokens));
  if (Number.isNaN(quality.klDivergence)) {
    const [{ path }, { device }] = Number.isNaN(quality.basePerplexity) ? [trial.base, base] : [trial.model, model];
    throw new UserError(`${path} gave logits that are not numbers on ${device}: try another device or file`);
  }
  return { ...quality, device: model.device, baseDevice: base.device };
}

/** The text that `engine quality` prints. */
export function describeVerdict(verdict: Verdict): string {
  const change = 100 * (verdict.perplexity / verdict.basePerplexity - 1);
  const relative = `${change < 0 ? "" : "+"}${change.toFixed(2)}%`;
  return [
    `Perplexity      ${verdict.perplexity.toFixed(4)} (base ${verdict.basePerplexity.toFixed(4)}, ${relative})`,
    `KL divergence   ${verdict.klDivergence.toFixed(6)} (worst ${verdict.maxKlDivergence.toFixed(6)})`,
    `Same top token  ${(100 * verdict.sameTopToken).toFixed(1)}%`,
    `Scored          ${verdict.tokens} tokens, on ${verdict.device} (base on ${verdict.baseDevice})`,
  ].join("\n");
}
