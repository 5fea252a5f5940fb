// Decides whether a mixture's experts stay in the file, and how much memory caches them.
import { basename } from "node:path";
import type { LoadLimits, LoadSpec } from "../../common/protocol/load.ts";
import { DoesNotFit, UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { expertBytes } from "../../models/experts.ts";
import { CONTEXT_STEP, comfortableRoom, WeightsDoNotFit } from "../../models/fit.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { whyNoExpertCache } from "../../models/load-settings.ts";
import { type Estimate, LEAST_CONTEXT } from "./estimate.ts";

type Fit = (spec: LoadSpec) => Promise<Estimate>;

/** A bound below what a model needs gives the smallest cache that runs it. */
const SMALLEST = 1;

/** The parts of the free memory that are tried for the cache. The rest is for cached prompts and checkpoints. */
const SHARES = [0.9, 0.7, 0.5];

/**
 * The estimate by `fit`, with the expert cache that the flag asks for. Without the flag, a mixture that fits in no other
 * way gets the smallest cache, which `withLargerCaches` enlarges once all else has its memory.
 */
export async function fitWithExperts(
  spec: LoadSpec,
  limits: LoadLimits | undefined,
  fit: Fit,
): Promise<Estimate & { grows?: true }> {
  const { expertCache: bound, path } = spec.settings;
  const all = spec.model.experts > 0 ? expertBytes(await readGguf(path, { vocabulary: false })) : 0;
  if (bound && bound < all) {
    const fitted = await fit(spec).catch((error) => Promise.reject(advising(error, "lower --expert-cache")));
    const { bytes } = fitted.modelFacts.expertCache;
    if (bytes <= bound) return fitted;
    throw new UserError(
      `--expert-cache is ${bound / MiB} and ${basename(path)} needs at least ${Math.ceil(bytes / MiB)}`,
    );
  }
  return fit(withCache(spec, 0)).catch(async (error) => {
    if (bound !== undefined || all === 0 || whyNoExpertCache(spec)) throw error;
    if (!(error instanceof WeightsDoNotFit) || (await fitsWithoutDrafter(spec, fit))) {
      throw advising(error, "read the experts from disk with --expert-cache");
    }
    // However large the model is, unloading others is of use to it.
    if (limits?.sharesMemory) throw new DoesNotFit(error.message);
    const smallest = await fit(withCache(spec, SMALLEST));
    const shorter = withFairContext(smallest);
    return { ...(shorter ? await fit(shorter) : smallest), grows: true };
  });
}

/**
 * The spec of an estimate with caches that fill more of the free memory, the largest first. Only an estimate shows which
 * pools of memory hold the experts, so the room in each pool is tried.
 */
export function withLargerCaches({ spec, memory, modelFacts }: Estimate): LoadSpec[] {
  return memory.needs
    .flatMap((need) => SHARES.map((share) => Math.floor(share * comfortableRoom(need))))
    .filter((room) => room > 0)
    .sort((a, b) => b - a)
    .map((room) => withCache(spec, modelFacts.expertCache.bytes + room));
}

/** Whether a model fits whole without a drafter that the user did not ask for. The front then loads it in that way. */
async function fitsWithoutDrafter(spec: LoadSpec, fit: Fit): Promise<boolean> {
  const { draft } = spec.settings;
  if (!("optional" in draft && draft.optional)) return false;
  return fit({ ...spec, settings: { ...spec.settings, draft: { kind: "ngram" } } }).then(Boolean, () => false);
}

/** An estimate's spec with a shorter context, if engine's own choice would take more memory than it leaves the cache. */
function withFairContext({ spec, memory }: Estimate): LoadSpec | undefined {
  if (spec.settings.contextSize !== undefined) return undefined;
  const shares = memory.needs.filter(({ kv }) => kv > 0).map((need) => (1 + comfortableRoom(need) / need.kv) / 2);
  const steps = Math.floor((Math.min(...shares) * memory.contextSize) / CONTEXT_STEP);
  const contextSize = Math.max(LEAST_CONTEXT, steps * CONTEXT_STEP);
  return contextSize < memory.contextSize ? { ...spec, settings: { ...spec.settings, contextSize } } : undefined;
}

function withCache(spec: LoadSpec, expertCache: number): LoadSpec {
  return { ...spec, settings: { ...spec.settings, expertCache } };
}

/** A refusal for lack of memory with one more way out. Any other error stays as it is. */
function advising(error: unknown, way: string): unknown {
  return error instanceof DoesNotFit ? new DoesNotFit(`${error.message}, or ${way}`, error.hopeless) : error;
}
