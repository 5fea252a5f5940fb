import { DEFAULT_SAMPLING, type Generation, type Run, type Sampled } from "../../common/inference/generation.ts";
import type { Inference } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";
import type { ReasoningTags } from "./prompt/steering.ts";
import { LoopWatch } from "./reasoning-loops.ts";
import type { ContextShift } from "./types.ts";

/**
 * With context shift and no token limit, a model that repeats itself would never stop. Its reply is therefore limited
 * to this many times the context size.
 */
const MOST_CONTEXTS = 10;

/** What lets a reply go on in a new run. */
interface Continuations {
  shift?: ContextShift;
  /** With these, reasoning that repeats itself without end is closed. */
  tags?: ReasoningTags;
}

/** Starts a generation. One that asks for no tokens still computes its prompt, which is how clients fill the cache. */
export async function startRun(
  inference: Inference,
  generation: Generation,
  signal: AbortSignal,
  given: Continuations = {},
): Promise<Run> {
  if (generation.maxTokens === 0 && generation.cachePrompt) {
    return withoutTokens(await inference.generate({ ...generation, maxTokens: 1 }, signal));
  }
  const run = await inference.generate(generation, signal);
  // A prompt with images is never shifted, since the shift could cut an image in two.
  const shift = generation.prompt.images.length === 0 ? given.shift : undefined;
  // A client that bans the end token, as benchmarks do, wants the model to run on.
  const tags = generation.sampling.ignoreEos ? undefined : given.tags;
  return shift || tags ? continued(run, inference, generation, { shift, tags }, signal) : run;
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
 * Continues a reply in a new run, past a full context or past reasoning that had to be closed. After a shift the kept
 * tokens are computed again and not moved in the cache, which works for every kind of model.
 */
function continued(
  first: Run,
  inference: Inference,
  generation: Generation,
  { shift, tags }: Continuations,
  signal: AbortSignal,
): Run {
  const { facts, vocabulary } = inference;
  const limit = Number.isFinite(generation.maxTokens) ? generation.maxTokens : MOST_CONTEXTS * facts.contextSize;
  const watch = tags && new LoopWatch(tags, vocabulary);
  const closing = (tags?.closing ?? []).map((token): Sampled => ({ token, logprob: 0, alternatives: [] }));
  const runs = [first];
  let closedLoops = 0;
  const sum = (field: "promptMs" | "generationMs" | "draftedTokens" | "acceptedDraftTokens") =>
    runs.reduce((total, { progress }) => total + progress[field], 0);
  return {
    id: first.id,
    get route() {
      return first.route;
    },
    get progress() {
      if (runs.length === 1) return first.progress;
      return {
        ...first.progress,
        generationMs: sum("generationMs") + sum("promptMs") - first.progress.promptMs,
        draftedTokens: sum("draftedTokens"),
        acceptedDraftTokens: sum("acceptedDraftTokens"),
        closedLoops,
      };
    },
    async *[Symbol.asyncIterator]() {
      const reply: number[] = [];
      const held = [...generation.prompt.tokens];
      for (const run of runs) {
        let closed = false;
        for await (const step of run) {
          const kept = step.findIndex(({ token }) => watch?.push(token)) + 1;
          const room = Math.min(limit - reply.length, facts.contextSize - held.length);
          closed = kept > 0 && kept + closing.length < room;
          const sent = closed ? [...step.slice(0, kept), ...closing] : step;
          for (const tokens of [reply, held]) tokens.push(...sent.map(({ token }) => token));
          yield sent;
          if (closed) break;
        }
        if (closed) {
          closedLoops++;
          for (const { token } of closing) watch?.push(token);
        } else {
          const full = held.length >= facts.contextSize && !vocabulary.isEnd(held.at(-1) ?? 0);
          if (!shift || !full || reply.length >= limit) return;
          makeRoom(held, shift, generation, inference);
        }
        const prompt = { tokens: [...held], images: generation.prompt.images };
        const rest = { ...generation, prompt, earlier: [...reply], maxTokens: limit - reply.length };
        runs.push(await inference.generate({ ...rest, reportsProgress: false, arrivedAt: undefined }, signal));
      }
    },
  };
}

/** Drops the tokens that a shift of the context gives up. */
function makeRoom(held: number[], shift: ContextShift, { prompt }: Generation, { facts, vocabulary }: Inference): void {
  const wanted = shift.keep < 0 ? prompt.tokens.length : shift.keep + Number(vocabulary.table.adds.bos);
  const keep = Math.max(0, Math.min(wanted, facts.contextSize - 4));
  const movable = held.length - keep;
  held.splice(keep, Math.min(shift.discard || Math.floor(movable / 2), movable - 1));
}
