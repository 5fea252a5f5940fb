import type { ContentPart, ToolCall } from "../../chat/types.ts";
import { imageFromUrl } from "../replies/attachments.ts";
import { hostedResult } from "../replies/tools.ts";
import type { BuiltInItem } from "./schema.ts";

/** An item as a plain call, a result, or both where OpenAI's server ran the tool itself. */
interface ToolUse {
  call?: ToolCall;
  result?: { toolCallId?: string; content: ContentPart[] };
}

/** Translates the item of a built-in tool, since templates know only plain functions. */
export function builtInUse(item: BuiltInItem, field: string): ToolUse {
  const call = (name: string, id = "", values: object = {}) => ({ id, name, arguments: JSON.stringify(values) });
  const result = (toolCallId: string | undefined, value: unknown) => ({ toolCallId, content: [hostedResult(value)] });
  switch (item.type) {
    case "local_shell_call":
      return { call: call("local_shell", item.call_id ?? item.id, item.action) };
    case "shell_call":
      return { call: call("shell", item.call_id, item.action) };
    case "apply_patch_call":
      return { call: call("apply_patch", item.call_id, item.operation) };
    case "computer_call":
      return { call: call("computer", item.call_id, item.action ?? { actions: item.actions }) };
    case "local_shell_call_output":
      return { result: result(item.call_id ?? item.id, item.output) };
    case "shell_call_output":
      return { result: result(item.call_id, item.output) };
    case "apply_patch_call_output":
      return { result: result(item.call_id, { status: item.status, output: item.output }) };
    case "computer_call_output": {
      const screenshot = imageFromUrl(item.output.image_url ?? "", `${field}.output.image_url`);
      return { result: { toolCallId: item.call_id, content: [screenshot] } };
    }
    case "mcp_call": {
      const { id, name, arguments: text } = item;
      return { call: { id, name, arguments: text }, result: result(id, item.output ?? { error: item.error }) };
    }
    case "file_search_call":
      return { call: call("file_search", item.id, { queries: item.queries }), result: result(item.id, item.results) };
    case "code_interpreter_call":
      return { call: call("code_interpreter", item.id, { code: item.code }), result: result(item.id, item.outputs) };
    default:
      return {};
  }
}
