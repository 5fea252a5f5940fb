import type { ContentPart, Conversation, Message, ReplyRequest, Tool } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { fileFrom, imageFromBase64, imageFromUrl, notInline } from "../replies/attachments.ts";
import { commonRequest } from "../replies/sampling.ts";
import { templateOptions } from "../replies/thinking.ts";
import { hostedResult, loadedTool, NO_PARAMETERS, skipHostedTool, type Warn } from "../replies/tools.ts";
import type { Block, Content, MessagesBody, Result } from "./schema.ts";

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
  const turns = body.messages.map(({ role, content }, index) =>
    turnMessages(role, blocksOf(content), `messages[${index}].content`, loaded),
  );
  const system = systemMessages(body);
  const indices = new Map(body.tools?.map(({ name }, index) => [name, index]));
  return {
    kind: "chat",
    messages: [...system, ...turns.flat()],
    origins: {
      messages: [system, ...turns].flatMap((messages, index) => messages.map(() => index - 1)),
      tools: tools?.map(({ name }) => indices.get(name)),
    },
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
  const { thinking, reasoning_effort: effort } = body;
  const enabled = body.chat_template_kwargs?.enable_thinking ?? body.enable_thinking;
  const asked = thinking ? thinking.type !== "disabled" : effort !== undefined || enabled;
  return asked
    ? { effort: body.output_config?.effort, budget: thinking?.budget_tokens, asked: true }
    : { effort: "none" };
}

function systemMessages({ system = "" }: MessagesBody): Message[] {
  // Claude Code opens with a billing line that differs in each request, which would defeat the prompt cache.
  const texts = blocksOf(system).filter(({ text }) => text && !/^x-anthropic-billing-header:.*\n?$/.test(text));
  return texts.length > 0 ? [{ role: "system", content: texts.map(({ text }) => ({ kind: "text", text })) }] : [];
}

function blocksOf<Item>(content: string | Item[]): (Item | { type: "text"; text: string })[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}

/**
 * Tool results are messages of their own. In a user's turn they come before the rest of it. In the assistant's they
 * stay in place, and divide it.
 */
function turnMessages(role: Role, blocks: Block[], field: string, loaded: Loaded): Message[] {
  const messages: Message[] = [];
  let turn: Message = { role, content: [] };
  let begun = blocks.length === 0;
  for (const [index, block] of blocks.entries()) {
    const place = `${field}[${index}]`;
    if (!isResult(block)) {
      addBlock(turn, block, place, loaded);
      begun = true;
      continue;
    }
    if (begun && role === "assistant") {
      messages.push(turn);
      [turn, begun] = [{ role, content: [] }, false];
    }
    messages.push({ role: "tool", toolCallId: block.tool_use_id, content: resultParts(block, place, loaded) });
  }
  return begun ? [...messages, turn] : messages;
}

function isResult(block: Block): block is Result {
  return block.type.endsWith("tool_result");
}

function addBlock(turn: Message, block: Exclude<Block, Result>, field: string, loaded: Loaded): void {
  const assistant = () => {
    if (turn.role === "assistant") return turn;
    throw invalid(field, `is a ${block.type} block, which only an assistant's message can hold`);
  };
  switch (block.type) {
    case "tool_use":
    case "server_tool_use":
    case "mcp_tool_use": {
      const caller = assistant();
      caller.toolCalls ??= [];
      caller.toolCalls.push({ id: block.id, name: block.name, arguments: JSON.stringify(block.input ?? {}) });
      break;
    }
    case "thinking":
      assistant().reasoning = (assistant().reasoning ?? "") + block.thinking;
      break;
    case "compaction":
      if (block.content) turn.content.push({ kind: "text", text: block.content });
      break;
    case "container_upload":
      turn.content.push({ kind: "text", text: "[A file was uploaded to a container that cannot be reached here.]" });
      break;
    case "redacted_thinking":
    case "mcp_tool_listing":
    case "fallback":
      break;
    default:
      for (const part of partsOf(block, field, loaded)) turn.content.push(part);
  }
}

function resultParts(block: Result, field: string, loaded: Loaded): ContentPart[] {
  if (block.type === "web_fetch_tool_result" && block.content.content) {
    return partsOf(block.content.content, `${field}.content.content`);
  }
  if (block.type !== "tool_result" && block.type !== "mcp_tool_result") return [hostedResult(block.content)];
  const parts = blocksOf(block.content ?? []).flatMap((part, at) => partsOf(part, `${field}.content[${at}]`, loaded));
  return block.is_error ? [{ kind: "text", text: "The tool failed. " }, ...parts] : parts;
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
