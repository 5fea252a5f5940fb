import type { Generation } from "../../common/inference/generation.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { Model } from "../../runtime/core/model.ts";
import { Sampler } from "../../runtime/core/sampler.ts";
import type { ForcedTokens } from "../../runtime/forced/forced-tokens.ts";
import type { Request } from "../scheduler/types.ts";
import { ImageFeed, type VisionModel } from "../vision/image-feed.ts";
import type { RequestState } from "./executor.ts";

interface Entry {
  generation: Generation;
  /** Tokens that an earlier worker generated. */
  generated: number[];
  sampler?: Sampler;
  images?: ImageFeed;
}

/** The native side of each generation. It is made when first needed, so that waiting requests take no native memory. */
export class Requests implements RequestState {
  private readonly entries = new Map<number, Entry>();
  private readonly endBans: [number, number][];

  constructor(
    private readonly model: Model,
    private readonly vocabulary: Vocabulary,
    private readonly vision?: VisionModel,
    private readonly forcedTokens?: ForcedTokens,
  ) {
    this.endBans = vocabulary.tokensWhere((token) => vocabulary.isEnd(token)).map((token) => [token, -Infinity]);
  }

  /** Returns the scheduler's view of the generation. */
  add(id: number, generation: Generation, generated: number[]): Request {
    const { prompt, maxTokens, cachePrompt, cacheSalt, priority, adapterScales, forced } = generation;
    this.entries.set(id, { generation, generated });
    const turnEnds: number[] = [];
    prompt.tokens.forEach((token, index) => {
      if (this.vocabulary.isEnd(token)) turnEnds.push(index + 1);
    });
    const tokens = prompt.tokens.concat(generated);
    return {
      id,
      tokens,
      spans: prompt.images,
      maxLength: prompt.tokens.length + maxTokens,
      reuse: cachePrompt,
      salt: cacheSalt,
      priority,
      owner: generation.owner,
      adapters: adapterScales?.join(),
      dictated: forced && prompt.tokens.concat(forced),
      prediction: generation.prediction,
      repeats: generation.seeded ? "seeded" : generation.sampling.temperature === 0 ? "greedy" : undefined,
      turnEnds,
      landmarks: generation.landmarks,
      ahead: generation.ahead,
    };
  }

  samplerOf(id: number): Sampler {
    const entry = this.entry(id);
    entry.sampler ??= this.createSampler(entry);
    return entry.sampler;
  }

  /** The tokens that a request's grammar leaves no choice about. */
  forcedFor(id: number): number[] {
    return (this.generationOf(id).grammar && this.forcedTokens?.of(this.samplerOf(id))) ?? [];
  }

  generationOf(id: number): Generation {
    return this.entry(id).generation;
  }

  scalesOf(id: number): number[] | undefined {
    return this.generationOf(id).adapterScales;
  }

  imagesOf(id: number): ImageFeed {
    if (!this.vision) throw new Error("this model sees no images");
    const entry = this.entry(id);
    entry.images ??= new ImageFeed(this.vision, entry.generation.prompt.images);
    return entry.images;
  }

  remove(id: number): void {
    this.entries.get(id)?.images?.[Symbol.dispose]();
    this.entries.get(id)?.sampler?.[Symbol.dispose]();
    this.entries.delete(id);
  }

  private createSampler({ generation, generated }: Entry): Sampler {
    const { sampling, prompt, earlier } = generation;
    const logitBias = sampling.ignoreEos ? [...sampling.logitBias, ...this.endBans] : sampling.logitBias;
    const options = { ...generation, sampling: { ...sampling, logitBias } };
    const history = (earlier ?? prompt.tokens).concat(generated);
    return new Sampler(this.model, options, history, earlier ? history.length : generated.length);
  }

  private entry(id: number): Entry {
    const entry = this.entries.get(id);
    if (!entry) throw new Error(`request ${id} is not known`);
    return entry;
  }
}
