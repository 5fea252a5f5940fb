import type { Pointer } from "bun:ffi";
import type { Generation, Sampled } from "../../common/inference/generation.ts";
import { samplingFields } from "../../common/inference/sampling-fields.ts";
import type { Model } from "./model.ts";
import { encodeOptions, grammarOptions } from "./options.ts";

/**
 * What a sampler made of its rows. `broken` logits are the device's fault, `stuck` means that no token is allowed, and
 * `ambiguous` that the grammar took too much work to follow.
 */
export type Picked = Sampled[] | "broken" | "stuck" | "ambiguous";

export type SamplerOptions = Pick<
  Generation,
  "sampling" | "grammar" | "reasoning" | "logprobs" | "logprobsAfterSampling" | "forced"
>;

/** One sequence's native sampler. */
export class Sampler {
  readonly pointer: Pointer;
  private readonly logprobs: boolean;

  /** `tokens` is all that the sequence holds, of which the last `generated` were sampled under these options. */
  constructor(
    private readonly model: Model,
    options: SamplerOptions,
    tokens: readonly number[],
    generated: number,
  ) {
    const { core } = model;
    const history = Int32Array.from(tokens);
    const records = encodeSamplerOptions(options, core.adaptation?.dryTakesContext);
    this.pointer = core.pointer(
      core.call.engine_sampler_create(model.pointer, records, history, history.length, generated),
    );
    this.logprobs = options.logprobs !== undefined;
  }

  /** Samples once from logits that did not come straight from a step. */
  sample(logits: Float32Array): Picked {
    const { core } = this.model;
    return this.read(new Cursor(core.bytes(core.call.engine_sampler_sample(this.pointer, logits))));
  }

  /** Reads this sampler's part of a reply, which `Sampler::sample` in `ffi/core/sampler.h` describes. */
  read(reply: Cursor): Picked {
    const count = reply.integer();
    if (count < 0) return count === -1 ? "broken" : count === -2 ? "stuck" : "ambiguous";
    const pair = () => ({ token: reply.integer(), logprob: reply.float() });
    const detailed = () => ({ ...pair(), alternatives: Array.from({ length: reply.integer() }, pair) });
    return Array.from({ length: count }, this.logprobs ? detailed : () => ({ token: reply.integer() }));
  }

  [Symbol.dispose](): void {
    this.model.core.call.engine_sampler_free(this.pointer);
  }
}

/** Reads 32-bit values one after another. */
export class Cursor {
  private readonly view: DataView;
  private index = 0;

  constructor(bytes: Uint8Array) {
    this.view = new DataView(bytes.buffer);
  }

  integer(): number {
    return this.view.getInt32(4 * this.index++, true);
  }

  float(): number {
    return this.view.getFloat32(4 * this.index++, true);
  }
}

function encodeSamplerOptions(
  { sampling, grammar, reasoning, ...options }: SamplerOptions,
  dryTakesContext?: boolean,
): Uint8Array {
  return encodeOptions({
    dry_takes_context: dryTakesContext,
    ...grammarOptions(grammar),
    ...samplingFields(sampling),
    seed: (sampling.seed ?? 0) >>> 0,
    logprobs: options.logprobs,
    logprobs_after_sampling: options.logprobsAfterSampling,
    forced: options.forced?.join(),
    bias_tokens: sampling.logitBias.map(([token]) => token).join(),
    bias: sampling.logitBias.map(([, bias]) => bias),
    reasoning_start: reasoning?.starts.map((tokens) => tokens.join()),
    reasoning_end: reasoning?.ends.map((tokens) => tokens.join()),
    reasoning_prefill: reasoning?.prefill.join(),
    reasoning_budget: reasoning?.budget?.tokens,
    reasoning_closing: reasoning?.budget?.closing.join(),
  });
}
