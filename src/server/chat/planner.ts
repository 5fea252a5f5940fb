import type { Caching, Generation, Grammar, Prompt } from "../../common/inference/generation.ts";
import type { Inference } from "../../common/inference/inference.ts";
import { precededBy } from "../../common/inference/prompt.ts";
import { Guide } from "./format/guide.ts";
import { unheldInputs } from "./format/tool-input.ts";
import type { Expectation } from "./format/validator.ts";
import { ExactNumbers } from "./native/exact-numbers.ts";
import type { ChatProcess } from "./native/process.ts";
import { blame } from "./native/protocol.ts";
import { ControlTokens } from "./prompt/control-tokens.ts";
import { callableTools, reasoningBudget } from "./prompt/options.ts";
import { infillPrompt, plainPrompt } from "./prompt/plain.ts";
import { inlineReasoning, opensReasoning } from "./prompt/reasoning.ts";
import { type Draft, Renderer } from "./prompt/renderer.ts";
import { type ReasoningTags, Steering, withBudget } from "./prompt/steering.ts";
import type { Template } from "./prompt/template.ts";
import type { Reading } from "./reply/events.ts";
import { type Constraints, constraintsOf } from "./schema/constraints.ts";
import type { ChatSettings, Conversation, Input, OutputFormat } from "./types.ts";

/** The parts of a generation that its input and format decide, and how to read its tokens. */
export interface PlannedGeneration
  extends Pick<Generation, "prompt" | "grammar" | "reasoning">,
    Omit<Reading, "promptTokens"> {
  warnings: string[];
  expected?: Expectation;
  /** Present if the reasoning may be closed for the model. */
  tags?: ReasoningTags;
}

/** Turns a request's input and output format into the prompt, the grammar and the parser of a generation. */
export class Planner {
  private readonly controls: ControlTokens;
  private readonly renderer: Renderer;
  private readonly steering: Steering;
  private readonly guide: Guide;

  constructor(
    private readonly inference: Inference,
    private readonly process: ChatProcess,
    templates: { chat: Template; toolUse?: Template },
    private readonly settings: ChatSettings,
    private readonly llguidance: string | undefined,
  ) {
    this.controls = new ControlTokens(inference.vocabulary);
    this.renderer = new Renderer(process, templates, this.controls, settings);
    this.steering = new Steering(inference);
    this.guide = new Guide(llguidance, this.renderer);
  }

  async plan(input: Input, caching: Caching, format?: OutputFormat): Promise<PlannedGeneration> {
    if (input.kind === "chat") return this.planConversation(input, caching, format);
    const constraints = constraintsOf(format, [], this.llguidance !== undefined);
    const { standard: schema, warnings } = constraints;
    const [prompt, grammar] = await Promise.all([this.prompt(input), this.bareGrammar(format, constraints)]);
    return { prompt, grammar, warnings, expected: schema && { schema }, stops: [], preserved: new Set() };
  }

  async prompt(input: Input): Promise<Prompt> {
    if (input.kind === "plain") return plainPrompt(this.inference, input);
    if (input.kind === "infill") return infillPrompt(this.inference, input);
    const draft = await this.renderer.draft(input);
    return this.tokenize(draft, (await this.renderer.prompt(draft)).prompt);
  }

  /** A conversation's prompt up to the place where `text` first stands in it, if it does. */
  async promptBefore(conversation: Conversation, text: string, caching: Caching): Promise<Prompt | undefined> {
    const draft = await this.renderer.draft(conversation);
    const { prompt } = await this.renderer.prompt(draft);
    const end = prompt.indexOf(text);
    return end < 0 ? undefined : this.tokenize(draft, prompt.slice(0, end), conversation.history, caching);
  }

  async render(conversation: Conversation): Promise<string> {
    const draft = await this.renderer.draft(conversation);
    return draft.placeholders.restore(this.trimmed((await this.renderer.prompt(draft)).prompt));
  }

  private async planConversation(
    conversation: Conversation,
    caching: Caching,
    wanted?: OutputFormat,
  ): Promise<PlannedGeneration> {
    const constraints = constraintsOf(wanted, callableTools(conversation), this.llguidance !== undefined);
    const { toolChoice = "auto" } = conversation;
    const [draft, bare] = await Promise.all([this.renderer.draft(conversation), this.bareGrammar(wanted, constraints)]);
    const rendered = await this.renderer.format(draft, constraints, toolChoice !== "auto");
    const { format, parser } = rendered;
    try {
      const own = wanted?.kind === "grammar" ? undefined : await this.steering.grammar(format);
      const grammar = this.guide.withAnswer(own, rendered, constraints) ?? bare;
      const budget = reasoningBudget(conversation, this.settings);
      // A bare grammar constrains the reply from its first token, and usually does not allow the tag that ends
      // reasoning. If the prompt has opened reasoning, the parser would then take the answer for reasoning, so it is
      // not used.
      const { reasoningEnds } = rendered.prompt;
      const closable = !bare || grammar !== bare || reasoningEnds.some((end) => bare.gbnf?.includes(end));
      const allContent = !closable && opensReasoning(rendered.prompt) && constraints.tools.length === 0;
      if (allContent) parser?.release();
      const watchesReasoning = closable && (grammar?.triggers !== undefined || budget !== undefined);
      const tags = closable ? await this.steering.reasoning(rendered.prompt, draft.template) : undefined;
      const inline = draft.request.separateReasoning || !closable ? undefined : inlineReasoning(rendered.prompt);
      const { standard: schema } = constraints;
      const preserved = [...rendered.prompt.preserved, ...format.preserved];
      return {
        prompt: await this.tokenize(draft, rendered.prompt.prompt, conversation.history, caching),
        grammar: await this.guide.withInputs(grammar, conversation, constraints),
        reasoning: watchesReasoning && tags ? withBudget(tags, budget) : undefined,
        stops: rendered.prompt.stops,
        inlineReasoning: inline,
        preserved: new Set(preserved.flatMap((spelling) => this.controls.token(spelling) ?? [])),
        parser: allContent ? undefined : parser,
        // The client's own grammar may not allow the closing tag at that place.
        tags: wanted?.kind === "grammar" ? undefined : tags,
        expected: schema && { schema, prefill: parser?.prefilled.content, reasoningEnds: inline?.ends },
        warnings: [...constraints.warnings, ...(this.llguidance ? [] : unheldInputs(conversation))],
      };
    } catch (error) {
      parser?.release();
      throw error;
    }
  }

  /** The grammar of the output format alone. Unlike a template's grammar, it has no place for reasoning or calls. */
  private async bareGrammar(
    format: OutputFormat | undefined,
    { schema, guided }: Constraints,
  ): Promise<Grammar | undefined> {
    if (format?.kind === "grammar") return { gbnf: format.gbnf };
    if (guided) return this.guide.bare(guided);
    if (!schema) return undefined;
    const numbers = new ExactNumbers();
    const gbnf = await this.process
      .call("grammar", { schema: numbers.hide(schema) })
      .catch(blame("response_format", "the schema is invalid"));
    return { gbnf: numbers.restore(gbnf) };
  }

  private async tokenize(
    { placeholders }: Draft,
    text: string,
    history: number[] = [],
    caching?: Caching,
  ): Promise<Prompt> {
    const parts = placeholders.parts(this.trimmed(text));
    const how = { cachePrompt: caching?.cachePrompt, cacheSalt: caching?.cacheSalt, start: history.length };
    return precededBy(history, await this.inference.tokenize(parts, history.length === 0, how));
  }

  /** Takes off the start and end tokens that the tokenizer will add again. */
  private trimmed(prompt: string): string {
    const { vocabulary } = this.inference;
    const added = (role: "bos" | "eos") => {
      const token = vocabulary.special[role];
      return vocabulary.table.adds[role] && token !== undefined ? vocabulary.text([token]) : "";
    };
    const [bos, eos] = [added("bos"), added("eos")];
    const start = prompt.startsWith(bos) ? bos.length : 0;
    return prompt.slice(start, prompt.length - (prompt.endsWith(eos) ? eos.length : 0));
  }
}
