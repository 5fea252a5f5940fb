import { RequestError } from "../../../common/support/errors.ts";
import { contentKey } from "../../../common/support/hash.ts";
import { Memo } from "../memo.ts";
import type { ChatProcess } from "../native/process.ts";
import {
  type Abilities,
  Refusal,
  type Rendering,
  type RenderRequest,
  type TemplateSource,
} from "../native/protocol.ts";
import type { Tool } from "../types.ts";
import { neededFolds, SAMPLE_NAME, skeletonOf } from "./fit.ts";
import { applyFolds, type Fold } from "./folds.ts";
import { type Turn, toTemplateMessage } from "./turns.ts";

/** The template of a model that brings none. */
export const CHATML = String.raw`{%- for message in messages %}
  {{- '<|im_start|>' + message.role + '\n' + message.content + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}`;

/** How a template takes tools: by itself, once they are listed in the system prompt, or in the generic format. */
export type ToolSupport = "native" | "unlisted" | "generic";

/** Without `wholeSchemas`, a template prints only the keywords that it knows, and so follows no `$ref`. */
export type Traits = Abilities & { tools: ToolSupport; wholeSchemas: boolean };

/** Everything about a rendering but the template and the messages. */
export type RenderOptions = Omit<RenderRequest, "template" | "messages">;

const SAMPLE_TOOL: Tool = {
  name: SAMPLE_NAME,
  description: "Acts.",
  parameters: {
    type: "object",
    properties: { input: { type: "string", description: "How." } },
    required: ["input"],
    $defs: { unused: { type: "string" } },
  },
};

/** One Jinja template, and what has been learnt about it. */
export class Template {
  private readonly learnt = new Memo<Traits>(1);
  private readonly foldsByShape = new Memo<Fold[]>(256);

  constructor(
    private readonly process: ChatProcess,
    readonly source: TemplateSource,
  ) {}

  /** Rejects with a `Refusal` if the template is broken. */
  traits(): Promise<Traits> {
    return this.learnt.get("", async () => {
      const abilities = await this.process.call("describe", { template: this.source });
      return { ...abilities, ...(await this.toolSupport(abilities)) };
    });
  }

  /** Rewrites turns that the template would refuse or drop. Those that it takes whole stay as they are. */
  async fit(turns: Turn[], options: RenderOptions): Promise<Turn[]> {
    const skeleton = skeletonOf(turns);
    const tools = options.tools.length > 0 ? [SAMPLE_TOOL] : [];
    const trial: RenderOptions = { ...options, tools, toolChoice: "auto", schema: undefined };
    const folds = await this.foldsByShape.get(contentKey(JSON.stringify([skeleton.turns, trial])), () =>
      neededFolds(skeleton, async (shaped) => (await this.attempt(shaped, trial))?.prompt),
    );
    return applyFolds(turns, folds);
  }

  request(turns: Turn[], options: RenderOptions): RenderRequest {
    return { ...options, template: this.source, messages: turns.map(toTemplateMessage) };
  }

  private async toolSupport({ listsTools, thinks }: Abilities): Promise<Omit<Traits, keyof Abilities>> {
    const forced = await this.attempt([{ role: "user", text: "Act.", calls: [] }], {
      tools: [SAMPLE_TOOL],
      toolChoice: "required",
      parallelToolCalls: false,
      ending: "open",
      thinking: thinks,
      separateReasoning: true,
      variables: {},
    });
    // Without the tool in the grammar, llama.cpp does not know how this model writes a call.
    if (!forced?.grammar.includes(SAMPLE_TOOL.name)) return { tools: "generic", wholeSchemas: true };
    if (!listsTools || !forced.prompt.includes("Acts.")) return { tools: "unlisted", wholeSchemas: true };
    return { tools: "native", wholeSchemas: forced.prompt.includes("$defs") };
  }

  private async attempt(turns: Turn[], options: RenderOptions): Promise<Rendering | undefined> {
    try {
      return await this.process.call("render", this.request(turns, options));
    } catch (error) {
      if (error instanceof Refusal) return undefined;
      throw error;
    }
  }
}

/** A handler that turns llama.cpp's refusal into a client's mistake in `field`. */
export function blame(field: string, what: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof Refusal ? new RequestError("invalid", `${what}: ${error.message.trim()}`, field) : error;
  };
}
