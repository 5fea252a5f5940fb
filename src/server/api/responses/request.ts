import type { ContentPart, Conversation, Message, OutputFormat, ReplyRequest } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { audioFrom, fileFrom, imageFromUrl } from "../replies/attachments.ts";
import { reportsOf } from "../replies/reports.ts";
import { commonRequest } from "../replies/sampling.ts";
import { templateOptions } from "../replies/thinking.ts";
import { loadedTool } from "../replies/tools.ts";
import { builtInUse } from "./built-in.ts";
import type { Content, Item, ResponsesBody } from "./schema.ts";
import { flatName, offers, TOOL_SEARCH, type Toolbox } from "./toolbox.ts";

/** Stands for a `compaction` item, which only OpenAI can decrypt. */
const COMPACTED = "[Earlier messages were replaced by a summary that cannot be read here. Ask if you need them.]";

/** `items` is the whole conversation, of which the first `recalled` came from the store. */
export function responsesRequest(
  body: ResponsesBody,
  items: Item[],
  recalled: number,
  tools: Toolbox,
): ReplyRequest & { input: Conversation } {
  if (body.top_logprobs) throw invalid("top_logprobs", "is not supported here: use /v1/chat/completions");
  const messages: Message[] = body.instructions ? [{ role: "system", content: partsOf(body.instructions, "") }] : [];
  const origins = messages.map(() => -1);
  for (const [index, item] of items.entries()) {
    append(messages, item, `input[${index - recalled}]`, tools);
    while (origins.length < messages.length) origins.push(index);
  }
  const indices = new Map(body.tools?.map(({ type, name = type }, index) => [name, index]));
  const listed = [...tools.values()].filter(({ deferred }) => !deferred);
  if (messages.length === 0) throw invalid("input", "holds no message");
  const toolsWith = (deferred: boolean) => {
    const some = [...tools.values()].filter((offered) => offered.deferred === deferred);
    return some.length > 0 ? some.map(({ tool }) => tool) : undefined;
  };
  const grammars = [...tools].flatMap(([name, { lark }]): [string, string][] => (lark ? [[name, lark]] : []));
  return {
    ...commonRequest({ ...body, max_tokens: body.max_output_tokens ?? body.max_tokens }, formatOf(body)),
    ...reportsOf(body),
    input: {
      kind: "chat",
      messages,
      origins: { messages: origins, tools: listed.map(({ name, namespace }) => indices.get(namespace ?? name)) },
      tools: toolsWith(false),
      deferredTools: toolsWith(true),
      inputGrammars: grammars.length > 0 ? grammars : undefined,
      ...choiceOf(body, tools),
      parallelToolCalls: body.parallel_tool_calls,
      ...templateOptions(body, { effort: body.reasoning?.effort }),
    },
  };
}

function choiceOf(body: ResponsesBody, tools: Toolbox): Pick<Conversation, "toolChoice" | "allowedTools"> {
  const choice = body.tool_choice;
  if (typeof choice !== "object") return { toolChoice: choice };
  if (choice.type !== "allowed_tools") return { toolChoice: { name: flatName(choice) } };
  const spaces = new Set(choice.tools.flatMap(({ type, name }) => (type === "namespace" && name) || []));
  const named = choice.tools.flatMap(({ type, name, namespace }) => {
    if (type === TOOL_SEARCH && tools.has(type)) return type;
    return name && (type === "function" || type === "custom") ? flatName({ name, namespace }) : [];
  });
  const inSpaces = [...tools.values()].filter(({ namespace }) => namespace && spaces.has(namespace));
  return { toolChoice: choice.mode, allowedTools: [...named, ...inSpaces.map(({ tool }) => tool.name)] };
}

function formatOf({ text }: ResponsesBody): OutputFormat | undefined {
  const format = text?.format;
  if (!format || format.type === "text") return undefined;
  return { kind: "json", schema: format.type === "json_schema" ? format.schema : undefined };
}

function append(messages: Message[], item: Item, field: string, tools: Toolbox): void {
  const call = (id: string, name: string, text: string) => {
    const turn = assistantTurn(messages);
    turn.toolCalls ??= [];
    turn.toolCalls.push({ id, name, arguments: text });
  };

  switch (item.type) {
    case undefined:
    case "message": {
      const content = partsOf(item.content, `${field}.content`);
      if (item.role !== "assistant") messages.push({ role: item.role, content });
      else for (const part of content) assistantTurn(messages).content.push(part);
      break;
    }
    case "reasoning": {
      const text = (item.content?.length ? item.content : (item.summary ?? [])).map((part) => part.text).join("\n");
      if (text === "") break;
      const turn = assistantTurn(messages);
      turn.reasoning = (turn.reasoning ?? "") + text;
      break;
    }
    case "function_call":
      call(item.call_id, flatName(item), item.arguments);
      break;
    case "custom_tool_call":
      call(item.call_id, flatName(item), JSON.stringify({ input: item.input }));
      break;
    case "tool_search_call":
      call(item.call_id ?? "", TOOL_SEARCH, JSON.stringify(item.arguments ?? {}));
      break;
    case "function_call_output":
    case "custom_tool_call_output":
      messages.push({ role: "tool", toolCallId: item.call_id, content: partsOf(item.output, `${field}.output`) });
      break;
    case "tool_search_output": {
      const found = offers(item.tools).map(({ tool }) => loadedTool(tool));
      const content = found.length > 0 ? found : partsOf("No tool was found.", field);
      messages.push({ role: "tool", toolCallId: item.call_id, content });
      break;
    }
    case "additional_tools": {
      const added = offers(item.tools).filter(({ tool }) => tools.get(tool.name)?.deferred);
      if (added.length > 0) messages.push({ role: "developer", content: added.map(({ tool }) => loadedTool(tool)) });
      break;
    }
    case "compaction":
      messages.push({ role: "user", content: partsOf(COMPACTED, field) });
      break;
    default: {
      const use = builtInUse(item, field);
      if (use.call) call(use.call.id, use.call.name, use.call.arguments);
      if (use.result) messages.push({ role: "tool", ...use.result });
    }
  }
}

/** A run of reasoning, text and calls is one turn. */
function assistantTurn(messages: Message[]): Extract<Message, { role: "assistant" }> {
  const last = messages.at(-1);
  if (last?.role === "assistant") return last;
  messages.push({ role: "assistant", content: [] });
  return assistantTurn(messages);
}

function partsOf(content: Content, field: string): ContentPart[] {
  if (typeof content === "string") return [{ kind: "text", text: content }];
  return content.flatMap((part, index): ContentPart | ContentPart[] => {
    const place = `${field}[${index}]`;
    if (part.type === "input_image") return imageFromUrl(part.image_url ?? "", `${place}.image_url`);
    if (part.type === "input_file")
      return fileFrom(part.file_data ?? part.file_url, `${place}.file_data`, part.filename);
    if (part.type === "input_audio") return audioFrom(part.input_audio?.data, `${place}.input_audio`);
    return { kind: "text", text: part.type === "refusal" ? part.refusal : part.text };
  });
}
