import type { Tool } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { NO_PARAMETERS, skipHostedTool, type Warn } from "../replies/tools.ts";
import type { Item, ResponsesTool } from "./schema.ts";

export const TOOL_SEARCH = "tool_search";

/** A tool as the model sees it, with what the client calls it. */
export interface Offered {
  tool: Tool;
  type: "function" | "custom" | typeof TOOL_SEARCH;
  name: string;
  namespace?: string;
  /** The grammar of a custom tool's input. */
  lark?: string;
  /** Whether it is described where it is loaded, and not in the list at the prompt's start. */
  deferred: boolean;
}

/** Templates know only plain functions, so every tool becomes one. Keyed by the name that the model sees. */
export type Toolbox = Map<string, Offered>;

export function toolbox(tools: ResponsesTool[], items: Item[], warn: Warn): Toolbox {
  const firstReply = items.findIndex((item) => ("role" in item ? item.role === "assistant" : !("tools" in item)));
  const declared = [...tools];
  const loaded: ResponsesTool[] = [];
  for (const [index, item] of items.entries()) {
    if (item.type !== "tool_search_output" && item.type !== "additional_tools") continue;
    const fromStart = item.type === "additional_tools" && (firstReply < 0 || index < firstReply);
    (fromStart ? declared : loaded).push(...item.tools);
  }
  const first = offers(declared, warn);
  // OpenAI's hosted tool search does not run here. Tools are deferred only if the client has a search of its own, since
  // the model could not load them otherwise.
  const searches = first.some(({ type }) => type === TOOL_SEARCH);
  const box: Toolbox = new Map();
  const add = (one: Offered, deferred: boolean) => {
    const other = box.get(one.tool.name);
    if (other && other.name !== one.name)
      throw invalid("tools", `has two tools that come to the name ${one.tool.name}`);
    if (!deferred || other?.deferred !== false) box.set(one.tool.name, { ...one, deferred });
  };
  for (const one of first) add(one, one.deferred && searches);
  for (const one of offers(loaded, warn)) add(one, first.length > 0);
  return box;
}

export function offers(tools: ResponsesTool[], warn: Warn = () => {}): Offered[] {
  return tools.flatMap((tool) =>
    tool.type === "namespace" ? (tool.tools ?? []).flatMap((inner) => offer(inner, warn, tool)) : offer(tool, warn),
  );
}

export function flatName({ name, namespace }: { name: string; namespace?: string }): string {
  return namespace ? `${namespace.replace(/__$/, "")}__${name}` : name;
}

const TEXT_INPUT = { type: "object", properties: { input: { type: "string" } }, required: ["input"] };

function offer(given: ResponsesTool, warn: Warn, space?: ResponsesTool): Offered[] {
  const { type, format } = given;
  const searches = type === TOOL_SEARCH && given.execution === "client";
  if (!searches && type !== "function" && type !== "custom") return skipHostedTool(type, warn);
  const name = searches ? TOOL_SEARCH : given.name;
  if (!name) throw invalid("tools", `has a ${type} tool without a name`);

  const paragraphs = [space?.description, given.description];
  if (format?.definition) paragraphs.push(`The input must match this ${format.syntax} grammar:\n${format.definition}`);
  const namespace = space?.name;
  const tool = {
    name: flatName({ name, namespace }),
    description: paragraphs.filter(Boolean).join("\n\n") || undefined,
    parameters: type === "custom" ? TEXT_INPUT : (given.parameters ?? NO_PARAMETERS),
  };
  return [
    {
      tool,
      type,
      name,
      namespace,
      lark: type === "custom" ? larkOf(format) : undefined,
      deferred: given.defer_loading === true,
    },
  ];
}

function larkOf(format: ResponsesTool["format"]): string | undefined {
  if (!format?.definition) return undefined;
  if (format.syntax !== "regex") return format.definition;
  const escaped = (found: string) => ({ "/": "\\/", "\n": "\\n" })[found] ?? found;
  return `start: /${format.definition.replace(/\\.|[/\n]/g, escaped)}/`;
}
