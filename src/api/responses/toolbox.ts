import type { Tool } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { NO_PARAMETERS, skipHostedTool, type Warn } from "../replies/tools.ts";
import type { ResponsesTool } from "./schema.ts";

export const TOOL_SEARCH = "tool_search";

/** A tool as the model sees it, with what the client calls it. */
export interface Offered {
  tool: Tool;
  type: "function" | "custom" | typeof TOOL_SEARCH;
  name: string;
  namespace?: string;
}

/** Templates know only plain functions, so every tool becomes one. Keyed by the name that the model sees. */
export type Toolbox = Map<string, Offered>;

export function toolbox(tools: ResponsesTool[], warn: Warn): Toolbox {
  const offered = tools.flatMap((tool) =>
    tool.type === "namespace" ? (tool.tools ?? []).flatMap((inner) => offer(inner, warn, tool)) : offer(tool, warn),
  );
  const box: Toolbox = new Map();
  for (const one of offered) {
    const other = box.get(one.tool.name);
    if (other && other.name !== one.name)
      throw invalid("tools", `has two tools that come to the name ${one.tool.name}`);
    box.set(one.tool.name, one);
  }
  return box;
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
  if (format?.definition) {
    warn(`the grammar of the custom tool ${name} is shown to the model but not enforced`);
    paragraphs.push(`The input must match this ${format.syntax} grammar:\n${format.definition}`);
  }
  const namespace = space?.name;
  const tool = {
    name: flatName({ name, namespace }),
    description: paragraphs.filter(Boolean).join("\n\n") || undefined,
    parameters: type === "custom" ? TEXT_INPUT : (given.parameters ?? NO_PARAMETERS),
  };
  return [{ tool, type, name, namespace }];
}
