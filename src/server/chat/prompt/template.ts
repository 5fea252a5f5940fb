import { contentKey } from "../../../common/support/hash.ts";
import { Memo } from "../memo.ts";
import type { ChatProcess } from "../native/process.ts";
import { type Abilities, ignoreRefusal, type RenderRequest, type TemplateSource } from "../native/protocol.ts";
import { renderExactly } from "../native/render.ts";
import { bareTool } from "../schema/plain.ts";
import type { Tool } from "../types.ts";
import { nearestEffort } from "./efforts.ts";
import { neededFolds, type Render, SAMPLE_NAME, skeletonOf } from "./fit.ts";
import { applyFolds, type Fold, NARROW_FOLDS } from "./folds.ts";
import { templateFolds } from "./patterns.ts";
import { ToolForms } from "./tool-forms.ts";
import { type Turn, toTemplateMessage } from "./turns.ts";

/** The template for a model that has none of its own. */
export const CHATML = String.raw`{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`;

export interface Traits extends Abilities {
  /**
   * A `native` template lists tools and has a format for calls. An `unlisted` one has the format, and we list the tools
   * in the system prompt. A `generic` one has no format that llama.cpp knows, so we supply both.
   */
  tools: "native" | "unlisted" | "generic";
}

/** Everything about a rendering but the template and the messages. */
export type RenderOptions = Omit<RenderRequest, "template" | "messages">;

const SAMPLE_TOOL: Tool = {
  name: SAMPLE_NAME,
  description: "Acts.",
  parameters: {
    type: "object",
    properties: { input: { type: "string", description: "How." } },
    required: ["input"],
  },
};

const QUESTION: Turn = { role: "user", text: "Act.", calls: [] };

/** One Jinja template, and what has been learnt about it. */
export class Template {
  private readonly learnt = new Memo<Traits>(1);
  private readonly foldsByTools = new Memo<Fold[]>(2);
  private readonly foldsByShape = new Memo<Fold[]>(256);
  private readonly efforts = new Memo<string>(16);
  private readonly closings = new Memo<string>(4);
  readonly toolForms = new ToolForms(async (tool, variables) => {
    const options: RenderOptions = { ...sampleOptions([bareTool(tool)], false), toolChoice: "none", variables };
    const rendered = await renderExactly(this.process, this.request([QUESTION], options), [tool]).catch(ignoreRefusal);
    return rendered?.rendering.prompt;
  });

  constructor(
    private readonly process: ChatProcess,
    readonly source: TemplateSource,
  ) {}

  /** Rejects with a `Refusal` if the template is broken. */
  traits(): Promise<Traits> {
    return this.learnt.get("", async () => {
      const abilities = await this.process.call("describe", { template: this.source });
      return { ...abilities, tools: await this.toolSupport(abilities) };
    });
  }

  /**
   * Rewrites the turns if the template would refuse them or drop some of their text. The folds are the template's own,
   * so they stay the same as a conversation grows. More are added only if those would still lose text.
   */
  async fit(turns: Turn[], options: RenderOptions): Promise<Turn[]> {
    const skeleton = skeletonOf(turns);
    const tools = options.tools.length > 0 ? [SAMPLE_TOOL] : [];
    const trial: RenderOptions = { ...options, tools, toolChoice: "auto", schema: undefined };
    const folds = await this.foldsByShape.get(contentKey(JSON.stringify([skeleton.turns, trial])), async () => {
      // Learning the template's folds takes many renders, which a plain chat has no use for.
      const plain = tools.length === 0 && Bun.deepEquals(applyFolds(skeleton.turns, NARROW_FOLDS), skeleton.turns);
      return neededFolds(skeleton, this.renderWith(trial), plain ? [] : await this.ownFolds(tools));
    });
    return applyFolds(turns, folds);
  }

  /** The effort to give this template when a request asks for `wanted`. */
  effort(wanted: string): Promise<string> {
    const render = (effort: string) =>
      this.renderWith({ ...sampleOptions([], true), variables: { reasoning_effort: effort } })([QUESTION]);
    return this.efforts.get(wanted, () => nearestEffort(wanted, render));
  }

  /** The tag that ends reasoning, with the line break that this template puts before it. */
  closing(tag: string): Promise<string> {
    return this.closings.get(tag, async () => {
      const answer: Turn = { role: "assistant", reasoning: "Thought", text: "Answer", calls: [] };
      const earlier = await this.attempt([QUESTION, answer], { ...sampleOptions([], true), ending: "closed" });
      // A template that drops earlier reasoning may still write an empty block to turn thinking off.
      const empty = await this.attempt([QUESTION], sampleOptions([], false));
      const spaced = (before: string, text = "") =>
        new RegExp(`${before}(\\n?${RegExp.escape(tag.trim())})`).exec(text)?.[1];
      return spaced("Thought", earlier?.prompt) ?? spaced("", empty?.generationPrompt) ?? tag;
    });
  }

  request(turns: Turn[], options: RenderOptions): RenderRequest {
    return { ...options, template: this.source, messages: turns.map(toTemplateMessage) };
  }

  private ownFolds(tools: Tool[]): Promise<Fold[]> {
    return this.foldsByTools.get(`${tools.length}`, async () => {
      const { thinks } = await this.traits();
      return templateFolds(this.renderWith(sampleOptions(tools, thinks)), tools.length > 0);
    });
  }

  private renderWith(options: RenderOptions): Render {
    return async (turns) => (await this.attempt(turns, options))?.prompt;
  }

  private async toolSupport({ listsTools, thinks }: Abilities): Promise<Traits["tools"]> {
    const forced = await this.attempt([QUESTION], {
      ...sampleOptions([SAMPLE_TOOL], thinks),
      toolChoice: "required",
    });
    // If the grammar does not name the tool, llama.cpp does not know how this model writes a call.
    if (!forced?.grammar.includes(SAMPLE_TOOL.name)) return "generic";
    return listsTools && forced.prompt.includes("Acts.") ? "native" : "unlisted";
  }

  private attempt(turns: Turn[], options: RenderOptions) {
    return this.process.call("render", this.request(turns, options)).catch(ignoreRefusal);
  }
}

function sampleOptions(tools: Tool[], thinking: boolean): RenderOptions {
  return {
    tools,
    toolChoice: "auto",
    parallelToolCalls: false,
    ending: "open",
    thinking,
    separateReasoning: true,
    variables: {},
  };
}
