import type { Grammar, Reasoning } from "../../../common/inference/generation.ts";
import type { Inference } from "../../../common/inference/inference.ts";
import { patternOf } from "../format/tool-input.ts";
import { Memo } from "../memo.ts";
import type { Rendering } from "../native/protocol.ts";
import { tokenizeText } from "../tokenize.ts";
import { opensReasoning } from "./reasoning.ts";
import type { Template } from "./template.ts";

export interface ReasoningTags extends Omit<Reasoning, "budget"> {
  /** The tokens that end reasoning which the model does not end itself. */
  closing: number[];
}

/** Translates a rendering's grammar triggers and reasoning tags from text into the tokens that the sampler needs. */
export class Steering {
  private readonly tokenized = new Memo<number[]>(2048);

  constructor(private readonly inference: Inference) {}

  async grammar({ grammar: gbnf, triggers, generationPrompt }: Rendering): Promise<Grammar | undefined> {
    if (gbnf === "") return undefined;
    if (!triggers) return { gbnf, prefill: await this.tokens(generationPrompt) };
    const patterns = [...triggers.patterns];
    const tokens: number[] = [];
    for (const word of triggers.words) {
      const spelt = await this.tokens(word);
      if (spelt.length === 1 && this.inference.vocabulary.text(spelt) === word) tokens.push(...spelt);
      else patterns.push(patternOf(word));
    }
    return { gbnf, triggers: { patterns, tokens } };
  }

  /** How reasoning is recognised and closed, if the template has tags for it. */
  async reasoning(rendering: Rendering, template: Template): Promise<ReasoningTags | undefined> {
    const tags = rendering.reasoningEnds.filter(Boolean);
    const [usual] = tags;
    if (rendering.reasoningStart === "" || !usual) return undefined;
    const start = await this.tokens(rendering.reasoningStart);
    return {
      starts: [start],
      ends: await Promise.all(tags.map((tag) => this.tokens(tag))),
      // Only the opening tag is given. Prompt tokens after it would use up a small budget, and the sampler would then
      // take them for the closing tag and never force the real one.
      prefill: opensReasoning(rendering) ? start : [],
      closing: await this.tokens(await template.closing(usual)),
    };
  }

  /** The tokens of a text from the middle of a prompt, without the space that some tokenizers put first. */
  private tokens(text: string): Promise<number[]> {
    const { inference } = this;
    return this.tokenized.get(text, async () => {
      const tokenize = (each: string) => tokenizeText(inference, each, { special: true });
      const tokens = text === "" ? [] : await tokenize(text);
      if (inference.vocabulary.text(tokens) !== ` ${text}`) return tokens;
      // The space may have merged with the first word. After a line break it cannot, so the text is tokenized there.
      const afterBreak = await tokenize(`\n${text}`);
      const first = afterBreak.findIndex((_, index) => inference.vocabulary.text(afterBreak.slice(index)) === text);
      return first < 0 ? tokens : afterBreak.slice(first);
    });
  }
}

/** What the sampler needs to follow reasoning, and to close it after `budget` tokens. */
export function withBudget({ closing, ...tags }: ReasoningTags, budget?: number): Reasoning {
  return { ...tags, budget: budget === undefined ? undefined : { tokens: budget, closing } };
}
