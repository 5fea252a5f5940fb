import { DEFAULT_SAMPLING, type Generation, type Run, type Sampled } from "../../common/inference/generation.ts";
import type { Inference } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { ContextShift } from "./types.ts";

/**
 * With context shift and no token limit, a model that repeats itself would never stop. Its reply is therefore limited
 * to this many times the context size.
 */
const MOST_CONTEXTS = 10;

/** Starts a generation. One that asks for no tokens still computes its prompt, which is how clients fill the cache. */
export async function startRun(
  inference: Inference,
  generation: Generation,
  signal: AbortSignal,
  shift?: ContextShift,
): Promise<Run> {
  if (generation.maxTokens === 0 && generation.cachePrompt) {
    return withoutTokens(await inference.generate({ ...generation, maxTokens: 1 }, signal));
  }
  const run = await inference.generate(generation, signal);
  // A prompt with images is never shifted, since the shift could cut an image in two.
  return shift && generation.prompt.images.length === 0 ? shifting(run, inference, generation, shift, signal) : run;
}

/** The log-probability of each token of a prompt after the first. The prompt stays cached afterwards. */
export async function scorePrompt(
  inference: Inference,
  generation: Omit<Generation, "sampling">,
  signal: AbortSignal,
): Promise<Sampled[]> {
  const { tokens, images } = generation.prompt;
  if (images.length > 0) throw new RequestError("invalid", "a prompt with images has no log-probabilities", "echo");
  const forced = tokens.slice(1);
  const scoring = {
    ...generation,
    ...{ grammar: undefined, reasoning: undefined, reportsProgress: false, logprobsAfterSampling: false },
    prompt: { tokens: tokens.slice(0, 1), images },
    sampling: DEFAULT_SAMPLING,
    forced,
    maxTokens: forced.length,
  };
  return (await Array.fromAsync(await inference.generate(scoring, signal))).flat();
}

function withoutTokens(run: Run): Run {
  return {
    route: run.route,
    get progress() {
      return run.progress;
    },
    async *[Symbol.asyncIterator]() {
      for await (const step of run) if (step.length === 0) yield step;
    },
  };
}

/**
 * Continues a reply past a full context, by dropping some tokens and starting a new run on the rest. The kept tokens
 * are computed again and not moved in the cache, which works for every kind of model.
 */
function shifting(
  first: Run,
  inference: Inference,
  generation: Generation,
  shift: ContextShift,
  signal: AbortSignal,
): Run {
  const { facts, vocabulary } = inference;
  const limit = Number.isFinite(generation.maxTokens) ? generation.maxTokens : MOST_CONTEXTS * facts.contextSize;
  const wanted = shift.keep < 0 ? generation.prompt.tokens.length : shift.keep + Number(vocabulary.table.adds.bos);
  const keep = Math.max(0, Math.min(wanted, facts.contextSize - 4));
  const runs = [first];
  const sum = (field: "promptMs" | "generationMs" | "draftedTokens" | "acceptedDraftTokens") =>
    runs.reduce((total, { progress }) => total + progress[field], 0);
  return {
    route: first.route,
    get progress() {
      const generationMs = sum("generationMs") + sum("promptMs") - first.progress.promptMs;
      return {
        ...first.progress,
        generationMs,
        draftedTokens: sum("draftedTokens"),
        acceptedDraftTokens: sum("acceptedDraftTokens"),
      };
    },
    async *[Symbol.asyncIterator]() {
      const reply: number[] = [];
      const held = [...generation.prompt.tokens];
      for (const run of runs) {
        for await (const step of run) {
          for (const tokens of [reply, held]) tokens.push(...step.map(({ token }) => token));
          yield step;
        }
        if (reply.length >= limit || held.length < facts.contextSize || vocabulary.isEnd(held.at(-1) ?? 0)) return;
        const movable = held.length - keep;
        held.splice(keep, Math.min(shift.discard || Math.floor(movable / 2), movable - 1));
        const prompt = { tokens: [...held], images: [] };
        const rest = { ...generation, prompt, earlier: [...reply], maxTokens: limit - reply.length };
        runs.push(await inference.generate({ ...rest, reportsProgress: false, arrivedAt: undefined }, signal));
      }
    },
  };
}
