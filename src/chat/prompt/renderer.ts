import type { ChatProcess } from "../native/process.ts";
import type { Rendering, RenderRequest } from "../native/protocol.ts";
import { remoteParser } from "../reply/parser.ts";
import type { Parser } from "../reply/reader.ts";
import type { Constraints } from "../schema/constraints.ts";
import { eitherGrammar } from "../schema/either.ts";
import type { ChatSettings, Conversation, Tool } from "../types.ts";
import type { ControlTokens } from "./control-tokens.ts";
import { toolsAsText } from "./folds.ts";
import { genericTemplate, withToolList } from "./generic-tools.ts";
import { renderOptions } from "./options.ts";
import { Placeholders } from "./placeholders.ts";
import { blame, type Template } from "./template.ts";
import { toTurns } from "./turns.ts";

/** A conversation made ready for its template. */
export interface Draft {
  request: RenderRequest;
  placeholders: Placeholders;
  /** Whether tool calls take the generic format. */
  generic: boolean;
}

/** A prompt, and the format of its reply. */
export interface Formatted {
  /** The source of the prompt and the reasoning tags. */
  prompt: Rendering;
  /** The source of the grammar. */
  format: Rendering;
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
    const tools: Tool[] = JSON.parse(placeholders.literal(JSON.stringify(conversation.tools ?? [])));
    const template = (tools.length > 0 && this.templates.toolUse) || this.templates.chat;
    const traits = await template.traits().catch(blame("messages", "the model's chat template is broken"));
    const generic = traits.tools === "generic";

    let turns = toTurns(conversation.messages, placeholders);
    const last = turns.at(-1);
    if (last?.role === "assistant" && !last.text && !last.reasoning && last.calls.length === 0) turns.pop();
    if (generic) turns = toolsAsText(turns);
    const listed = tools.length > 0 && traits.tools !== "native";
    if (listed && conversation.toolChoice !== "none") turns = withToolList(turns, tools, generic);

    const options = renderOptions({ ...conversation, tools: generic ? [] : tools }, turns, this.settings, traits);
    if (generic) options.toolChoice = "auto";
    return { request: template.request(await template.fit(turns, options), options), placeholders, generic };
  }

  render(request: RenderRequest): Promise<Rendering> {
    return this.process.call("render", request).catch(blame("messages", "the chat template refused the request"));
  }

  /**
   * The prompt shows every tool as the client wrote it, while the grammar holds only the callable ones in their
   * enforceable form. Where those differ, each is rendered by itself.
   */
  async format({ request, generic }: Draft, { schema, tools }: Constraints, required: boolean): Promise<Formatted> {
    const calls = tools.length > 0;
    // With both tools and a schema, the reply is a call or else an answer that fits the schema.
    const toolChoice = required || schema ? "required" : "auto";
    const shown = { ...request, schema: calls ? undefined : schema };
    if (!calls || (!generic && !schema && Bun.deepEquals(tools, request.tools))) {
      const { rendering, parser } = await this.renderWithParser(shown);
      return { prompt: rendering, format: rendering, parser };
    }

    const prompt = await this.render({ ...shown, toolChoice: "none" });
    const base = generic ? genericRequest(request, prompt) : request;
    const forCalls = { ...base, tools, toolChoice } as const;
    if (!schema || required) {
      const { rendering, parser } = await this.renderWithParser(forCalls);
      return { prompt, format: rendering, parser };
    }
    const [call, answer, { rendering, parser }] = await Promise.all([
      this.render(forCalls),
      this.render({ ...base, tools: [], toolChoice: "auto", schema }),
      this.renderWithParser({ ...forCalls, toolChoice: "auto" }),
    ]);
    const grammar = eitherGrammar(call.grammar, answer.grammar || call.grammar);
    return { prompt, format: { ...rendering, grammar, triggers: undefined }, parser };
  }

  private async renderWithParser(plain: RenderRequest): Promise<{ rendering: Rendering; parser?: Parser }> {
    const request = { ...plain, parser: this.parsers++ };
    const rendering = await this.render(request);
    return { rendering, parser: remoteParser(this.process, request, rendering) };
  }
}

function genericRequest(request: RenderRequest, prompt: Rendering): RenderRequest {
  const template = { ...request.template, source: genericTemplate(prompt) };
  return { ...request, template, messages: [{ role: "user", content: "" }], ending: "open", variables: {} };
}
