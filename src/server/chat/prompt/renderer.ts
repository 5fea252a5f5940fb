import { parseExactly } from "../../../common/support/json-reader.ts";
import type { ChatProcess } from "../native/process.ts";
import { blame, type Rendering, type RenderRequest } from "../native/protocol.ts";
import { renderExactly } from "../native/render.ts";
import { remoteParser } from "../reply/parser.ts";
import type { Parser } from "../reply/reader.ts";
import type { Constraints } from "../schema/constraints.ts";
import { callAtOnce, oneCall } from "../schema/grammars.ts";
import { bareTool } from "../schema/plain.ts";
import type { ChatSettings, Conversation, Tool } from "../types.ts";
import type { ControlTokens } from "./control-tokens.ts";
import { toolsAsText } from "./folds.ts";
import { genericTemplate, withToolList } from "./generic-tools.ts";
import { renderOptions } from "./options.ts";
import { Placeholders } from "./placeholders.ts";
import { withPythonCalls } from "./python-calls.ts";
import { inCallOrder } from "./results.ts";
import type { Template } from "./template.ts";
import { unmarked } from "./tool-forms.ts";
import { toTurns } from "./turns.ts";

/** A conversation made ready for its template. */
export interface Draft {
  template: Template;
  /** Its tools have no parameters, since llama.cpp would throw on a schema that it cannot enforce. */
  request: RenderRequest;
  /** The tools that the template lists. */
  shown: Tool[];
  placeholders: Placeholders;
  /** Whether tool calls take the generic format. */
  generic: boolean;
}

/** A prompt, and the format of its reply. */
export interface Formatted {
  /** The rendering that supplies the prompt and the reasoning tags. */
  prompt: Rendering;
  /** The rendering that supplies the grammar. It may be the same one. */
  format: Rendering;
  /** With both tools and a schema, the grammar of a reply that makes no call. It is empty if the template has none. */
  answer?: string;
  parser?: Parser;
}

/** Turns conversations into prompts, grammars and parsers. */
export class Renderer {
  private parsers = 0;

  constructor(
    private readonly process: ChatProcess,
    private readonly templates: { chat: Template; toolUse?: Template },
    private readonly controls: ControlTokens,
    private readonly settings: ChatSettings,
  ) {}

  async draft(conversation: Conversation): Promise<Draft> {
    const placeholders = new Placeholders(this.controls);
    const tools = literalTools(conversation.tools ?? [], placeholders);
    const template = (tools.length > 0 && this.templates.toolUse) || this.templates.chat;
    const traits = await template.traits().catch(blame("messages", "the model's chat template is broken"));
    const generic = traits.tools === "generic";

    let turns = inCallOrder(toTurns(conversation.messages, placeholders));
    const last = turns.at(-1);
    if (last?.role === "assistant" && !last.text && !last.reasoning && last.calls.length === 0) turns.pop();
    if (generic) turns = toolsAsText(turns);
    else if (!traits.writesToolCalls) turns = withPythonCalls(turns, template.source.source);
    const listed = tools.length > 0 && traits.tools !== "native";
    if (listed && conversation.toolChoice !== "none") turns = withToolList(turns, tools, generic);

    const bare = generic ? [] : tools.map(bareTool);
    const options = renderOptions({ ...conversation, tools: bare }, turns, this.settings, traits);
    if (generic) options.toolChoice = "auto";
    const { reasoning_effort: effort, ...variables } = options.variables;
    if (typeof effort === "string") options.variables.reasoning_effort = await template.effort(effort);
    const shown = traits.tools === "native" ? await template.toolForms.shown(tools, variables) : bare;
    const request = template.request(await template.fit(turns, options), options);
    return { template, request, shown, placeholders, generic };
  }

  async prompt({ request, shown }: Draft): Promise<Rendering> {
    return (await this.render(request, shown)).rendering;
  }

  /**
   * Renders a draft's prompt, with the grammar and the parser of its reply. The prompt shows every tool as the client
   * wrote it. The grammar has only the callable tools, with their schemas reduced to what can be enforced.
   */
  async format(draft: Draft, { schema, tools }: Constraints, required: boolean): Promise<Formatted> {
    const { request, shown, generic } = draft;
    const calls = tools.length > 0;
    const forced = calls && (required || schema !== undefined);
    const analysed = analysable(request);
    if (!calls || (!generic && !forced && analysed === request)) {
      const held: Partial<RenderRequest> = calls ? { tools } : { toolChoice: shown.length > 0 ? "none" : "auto" };
      const { rendering, parser } = await this.render({ ...request, ...held, schema, parser: this.parsers++ }, shown);
      return { prompt: rendering, format: rendering, parser };
    }

    const prompt = await this.prompt(draft);
    const base = { ...(generic ? genericRequest(request, prompt) : analysed), tools };
    const variant = (changes: Partial<RenderRequest>) => this.render({ ...base, ...changes }, request.tools);
    const { rendering, parser } = await variant({ toolChoice: required ? "required" : "auto", parser: this.parsers++ });
    if (!forced) return { prompt, format: rendering, parser };

    const call = required ? rendering : (await variant({ toolChoice: "required" })).rendering;
    // Free text before the call stays allowed if it may hold a prefill, or reasoning that is left in the content.
    const grammar = base.ending === "open" && base.separateReasoning ? callAtOnce(call.grammar) : call.grammar;
    const answer = required ? undefined : (await variant({ tools: [], schema })).rendering.grammar;
    return { prompt, format: { ...rendering, grammar, triggers: undefined }, answer, parser };
  }

  private async render(request: RenderRequest, shown: Tool[]): Promise<{ rendering: Rendering; parser?: Parser }> {
    const refused = blame("messages", "the chat template refused the request");
    const { rendering, sent } = await renderExactly(this.process, request, shown).catch(refused);
    const grammar = request.parallelToolCalls ? rendering.grammar : oneCall(rendering.grammar);
    const prompt = unmarked(rendering.prompt);
    return { rendering: { ...rendering, prompt, grammar }, parser: remoteParser(this.process, sent, rendering) };
  }
}

function literalTools(tools: Tool[], placeholders: Placeholders): Tool[] {
  const json = JSON.stringify(tools);
  const hidden = placeholders.literal(json);
  // Only text was replaced, so these are still tools.
  return hidden === json ? tools : (parseExactly(hidden) as Tool[]);
}

// llama.cpp's analysis of Mistral Small 3.2's template takes the end token for a part of a tool call, and its parser
// then misreads every call. So that template is analysed without an end token.
function analysable(request: RenderRequest): RenderRequest {
  const { template } = request;
  return template.source.includes("[CALL_ID]") ? { ...request, template: { ...template, eos: "" } } : request;
}

function genericRequest(request: RenderRequest, prompt: Rendering): RenderRequest {
  const template = { ...request.template, source: genericTemplate(prompt) };
  return { ...request, template, messages: [{ role: "user", content: "" }], ending: "open", variables: {} };
}
