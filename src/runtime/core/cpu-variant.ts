/** One of a runtime's CPU backends. ggml scores it higher the more of this processor it uses, and 0 if it cannot run. */
export interface CpuVariant {
  name: string;
  score: number;
}

/**
 * This variant lays weights out for Intel's AMX, and then aborts on any product whose input is not contiguous, as in
 * latent attention. Every processor that runs it also runs the variants for AVX-512.
 */
const AMX = /sapphirerapids/;

/** The best variant that runs here. The one for AMX is taken only if there is no other. */
export function chooseCpuVariant(variants: CpuVariant[]): CpuVariant | undefined {
  const running = variants.filter(({ score }) => score > 0).sort((a, b) => b.score - a.score);
  return running.find(({ name }) => !AMX.test(name)) ?? running[0];
}
