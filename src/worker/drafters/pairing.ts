import type { LoadSpec } from "../../common/protocol/load.ts";
import { UserError } from "../../common/support/errors.ts";
import type { Context } from "../../runtime/core/context.ts";
import { Model, type ModelOptions, type NativeModelFacts } from "../../runtime/core/model.ts";
import { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import { NativeError } from "../../runtime/library.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";
import { needsCheckpoints } from "../load/sizing.ts";
import { type DrafterChoice, mismatch } from "./choice.ts";
import { rareTokens } from "./common-tokens.ts";

/** Models of one family pad the same vocabulary by up to this many tokens. */
const VOCABULARY_PADDING = 128;

/** A drafter's weights beside a target's. Throws a `UserError` wherever the two turn out not to suit each other. */
export class Pairing {
  private readonly model: Model;

  /** `targetOptions` are what `target` was loaded with. */
  constructor(
    private readonly spec: LoadSpec,
    private readonly choice: DrafterChoice,
    target: Model,
    private readonly targetOptions: ModelOptions,
  ) {
    const { path, type } = choice;
    const { devices, mmap, mlock, split, only } = targetOptions;
    this.model = path
      ? Model.load(target.core, { path, devices, mmap, mlock, split, only, mtp: type === "draft-mtp" })
      : target;
    const why = difference(choice, this.model.facts, target.facts);
    if (why) throw mismatch(spec, path, why);
  }

  /** Gives a context of the target its drafter. */
  attach(context: Context): DraftedContext {
    const { spec, choice } = this;
    const { facts } = context.model;
    if (facts.recurrent && context.facts.rollback === 0) {
      throw mismatch(spec, choice.path, `the recurrent state of ${spec.model.architecture} cannot take a draft back`);
    }
    const takesBack = facts.recurrent ? context.facts.rollback : Infinity;
    const maxTokens = Math.min(choice.maxTokens, takesBack, context.facts.batchSize - 2);
    if (maxTokens < 1) throw new UserError("no draft fits the context: raise --ctx-size");
    const narrows = choice.type === "draft-mtp" && spec.target.runtime.manifest.capabilities.includes("kernels");
    const kernels = narrows && spec.settings.kernels !== "off" ? new Kernels(context.model.core.folder) : undefined;
    try {
      const sizesOnly = this.targetOptions.only === "sizes";
      return new DraftedContext(context, this.model, {
        ...choice,
        maxTokens,
        checkpoints: needsCheckpoints(facts),
        sizesOnly,
        prepare: kernels && ((tips) => kernels.limitDraftVocabulary(rareTokens(facts.vocabularySize, tips))),
      });
    } catch (error) {
      throw error instanceof NativeError ? mismatch(spec, choice.path, error.message) : error;
    }
  }

  /** What the drafter adds to a context of the target. */
  usesBeside(context: Context): MemoryUse[] {
    using drafted = this.attach(context);
    return drafted.memoryUse().map((use) => (this.choice.path ? use : { ...use, weights: 0 }));
  }

  [Symbol.dispose](): void {
    if (this.choice.path) this.model[Symbol.dispose]();
  }
}

function difference({ type }: DrafterChoice, own: NativeModelFacts, target: NativeModelFacts): string | undefined {
  if (Math.abs(own.vocabularySize - target.vocabularySize) > VOCABULARY_PADDING) {
    return `it knows ${own.vocabularySize} tokens and the model ${target.vocabularySize}`;
  }
  if (type === "draft-simple") return own.autoregressive ? undefined : "it does not generate a token at a time";
  // An MTP head reads the target's last hidden state, and the others read the inputs of its layers.
  const size = type === "draft-mtp" ? "embeddingSize" : "width";
  return own[size] === target[size] ? undefined : `it is ${own[size]} wide and the model ${target[size]}`;
}
