import type { ContentPart, Conversation, Message, ReplyRequest, Tool } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { fileFrom, imageFromBase64, imageFromUrl, notInline } from "../replies/attachments.ts";
import { commonRequest } from "../replies/sampling.ts";
import { templateOptions } from "../replies/thinking.ts";
import { loadedTool, NO_PARAMETERS, skipHostedTool, type Warn } from "../replies/tools.ts";
import type { Block, Content, MessagesBody } from "./schema.ts";

/** For each deferred tool's name, the content that replaces a reference to it. */
type Loaded = ReadonlyMap<string, ContentPart>;
type Role = MessagesBody["messages"][number]["role"];

export function messagesRequest(body: MessagesBody, warn: Warn): ReplyRequest {
  const format = body.output_config?.format ?? body.output_format;
  const stop = body.stop_sequences ?? body.stop;
  const common = commonRequest({ ...body, stop }, format && { kind: "json", schema: format.schema });
  return { ...common, input: messagesConversation(body, warn) };
}

export function messagesConversation(body: MessagesBody, warn: Warn): Conversation {
  const choice = body.tool_choice;
  const { tools, deferredTools } = toolsOf(body, warn);
  const loaded: Loaded = new Map(deferredTools?.map((tool) => [tool.name, loadedTool(tool)]));
  const turns = body.messages.flatMap(({ role, content }, index) =>
    turnMessages(role, blocksOf(content), `messages[${index}].content`, loaded),
  );
  return {
    kind: "chat",
    messages: [...systemMessages(body), ...turns],
    tools,
    deferredTools,
    toolChoice: choice?.type === "tool" ? { name: choice.name } : choice?.type === "any" ? "required" : choice?.type,
    parallelToolCalls: choice?.disable_parallel_tool_use ? false : undefined,
    ...templateOptions(body, reasoningOf(body)),
  };
}

/**
 * Deferred tools are kept out of the list that opens the prompt. Otherwise loading one would change the prompt's start,
 * and the cached prompt would be lost.
 */
function toolsOf({ tools: given }: MessagesBody, warn: Warn): Pick<Conversation, "tools" | "deferredTools"> {
  if (!given) return {};
  const tools: Tool[] = [];
  const deferredTools: Tool[] = [];
  for (const [index, { type = "custom", name, description, input_schema, defer_loading }] of given.entries()) {
    if (type !== "custom" && !input_schema) skipHostedTool(type, warn);
    else if (!name) throw invalid(`tools[${index}].name`, "is required");
    else (defer_loading ? deferredTools : tools).push({ name, description, parameters: input_schema ?? NO_PARAMETERS });
  }
  // Anthropic's hosted tool search does not run here. If the request relies on it, or has no other tool to search
  // with, the model could never load a deferred tool, so none is deferred.
  const loadable = tools.length > 0 && !given.some(({ type }) => type?.startsWith("tool_search_tool"));
  return loadable && deferredTools.length > 0 ? { tools, deferredTools } : { tools: [...tools, ...deferredTools] };
}

/** In this dialect a model thinks only when asked to. */
function reasoningOf(body: MessagesBody): Conversation["reasoning"] {
  const { thinking, reasoning_effort: effort, chat_template_kwargs: templateArguments } = body;
  const asked = thinking ? thinking.type !== "disabled" : effort !== undefined || templateArguments?.enable_thinking;
  return asked ? { effort: body.output_config?.effort, budget: thinking?.budget_tokens } : { effort: "none" };
}

function systemMessages({ system = "" }: MessagesBody): Message[] {
  // Claude Code opens with a billing line that differs in each request, which would defeat the prompt cache.
  const texts = blocksOf(system).filter(({ text }) => text && !/^x-anthropic-billing-header:.*\n?$/.test(text));
  return texts.length > 0 ? [{ role: "system", content: texts.map(({ text }) => ({ kind: "text", text })) }] : [];
}

function blocksOf<Item>(content: string | Item[]): (Item | { type: "text"; text: string })[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/** A turn's tool results are messages of their own, and come before the rest of it. */
function turnMessages(role: Role, blocks: Block[], field: string, loaded: Loaded): Message[] {
  const results: Message[] = [];
  const turn: Message = { role, content: [] };
  for (const [index, block] of blocks.entries()) {
    const place = `${field}[${index}]`;
    if (block.type === "tool_result") {
      const content = blocksOf(block.content ?? []).flatMap((part, at) =>
        partsOf(part, `${place}.content[${at}]`, loaded),
      );
      if (block.is_error) content.unshift({ kind: "text", text: "The tool failed. " });
      results.push({ role: "tool", toolCallId: block.tool_use_id, content });
    } else if (block.type !== "tool_use" && block.type !== "thinking" && block.type !== "redacted_thinking") {
      for (const part of partsOf(block, place, loaded)) turn.content.push(part);
    } else if (turn.role !== "assistant") {
      throw invalid(place, `is a ${block.type} block, which only an assistant's message can hold`);
    } else if (block.type === "tool_use") {
      turn.toolCalls ??= [];
      turn.toolCalls.push({ id: block.id, name: block.name, arguments: JSON.stringify(block.input ?? {}) });
    } else if (block.type === "thinking") {
      turn.reasoning = (turn.reasoning ?? "") + block.thinking;
    }
  }
  return results.length === blocks.length && results.length > 0 ? results : [...results, turn];
}

function partsOf(block: Content, field: string, loaded?: Loaded): ContentPart[] {
  switch (block.type) {
    case "text":
      return [{ kind: "text", text: block.text }];
    case "tool_reference":
      return [loaded?.get(block.tool_name) ?? { kind: "text", text: block.tool_name }];
    case "search_result": {
      const lines = [`Title: ${block.title}`, `Source: ${block.source}`, ...block.content.map(({ text }) => text)];
      return [{ kind: "text", text: lines.join("\n") }];
    }
    case "document":
      return documentParts(block, `${field}.source`);
    case "image": {
      const { source } = block;
      if (source.type === "base64") return [imageFromBase64(source.data, `${field}.source.data`)];
      return [source.type === "url" ? imageFromUrl(source.url, `${field}.source.url`) : notInline(`${field}.source`)];
    }
  }
}

function documentParts({ source, title }: Extract<Content, { type: "document" }>, field: string): ContentPart[] {
  switch (source.type) {
    case "text":
      return [{ kind: "text", text: source.data }];
    case "content":
      return blocksOf(source.content).flatMap((block, index) => partsOf(block, `${field}.content[${index}]`));
    case "base64":
      return fileFrom(source.data, `${field}.data`, title);
    case "url":
      return fileFrom(source.url, `${field}.url`, title);
    case "file":
      return [notInline(field)];
  }
}
