import type { ContentPart, Message, OutputFormat, ReplyRequest } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { audioOrVideo, fileFrom, imageFromUrl } from "../replies/attachments.ts";
import { commonRequest } from "../replies/sampling.ts";
import { templateOptions } from "../replies/thinking.ts";
import type { Content, Item, ResponsesBody } from "./schema.ts";
import { flatName, TOOL_SEARCH, type Toolbox } from "./toolbox.ts";

/** `items` is the whole conversation, of which the first `recalled` came from the store. */
export function responsesRequest(body: ResponsesBody, items: Item[], recalled: number, tools: Toolbox): ReplyRequest {
  if (body.top_logprobs) throw invalid("top_logprobs", "is not supported here: use /v1/chat/completions");
  const messages: Message[] = body.instructions ? [{ role: "system", content: partsOf(body.instructions, "") }] : [];
  for (const [index, item] of items.entries()) append(messages, item, `input[${index - recalled}]`);
  if (messages.length === 0) throw invalid("input", "holds no message");
  const choice = body.tool_choice;
  return {
    ...commonRequest({ ...body, max_tokens: body.max_output_tokens ?? body.max_tokens }, formatOf(body)),
    input: {
      kind: "chat",
      messages,
      tools: tools.size > 0 ? [...tools.values()].map(({ tool }) => tool) : undefined,
      toolChoice: typeof choice === "object" ? { name: flatName(choice) } : choice,
      parallelToolCalls: body.parallel_tool_calls,
      ...templateOptions(body, { effort: body.reasoning?.effort }),
    },
  };
}

function formatOf({ text }: ResponsesBody): OutputFormat | undefined {
  const format = text?.format;
  if (!format || format.type === "text") return undefined;
  return { kind: "json", schema: format.type === "json_schema" ? format.schema : undefined };
}

function append(messages: Message[], item: Item, field: string): void {
  const call = (id: string, name: string, text: string) => {
    const turn = assistantTurn(messages);
    turn.toolCalls ??= [];
    turn.toolCalls.push({ id, name, arguments: text });
  };
  const result = (toolCallId: string | undefined, output: Content) =>
    messages.push({ role: "tool", toolCallId, content: partsOf(output, `${field}.output`) });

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
      result(item.call_id, item.output);
      break;
    case "tool_search_output":
      result(item.call_id, JSON.stringify({ tools: item.tools }));
      break;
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
    if (part.type === "input_audio") return audioOrVideo(place);
    return { kind: "text", text: part.type === "refusal" ? part.refusal : part.text };
  });
}
