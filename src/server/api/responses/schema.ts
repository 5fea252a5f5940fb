import { type Static, Type } from "@sinclair/typebox";
import { AnyObject, oneOf, optional, options, tagged } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { REPORT_FIELDS } from "../replies/reports.ts";
import { COMMON_FIELDS, TokenLimit } from "../replies/sampling.ts";
import { TEMPLATE_FIELDS } from "../replies/thinking.ts";

// All types of tool share one loose schema, so that a hosted tool of any type is accepted and can then be skipped.
const TOOL_FIELDS = {
  type: Type.String(),
  ...optional({
    name: Type.String(),
    description: Type.String(),
    parameters: AnyObject,
    format: options({ syntax: Type.String(), definition: Type.String() }),
    execution: Type.String(),
    defer_loading: Type.Boolean(),
  }),
};
const ResponsesTool = Type.Object({ ...TOOL_FIELDS, tools: Type.Optional(Type.Array(Type.Object(TOOL_FIELDS))) });
export type ResponsesTool = Static<typeof ResponsesTool>;
const Tools = Type.Array(ResponsesTool, { maxItems: LIMITS.tools });

const Content = Type.Union([
  Type.String(),
  Type.Array(
    Type.Union([
      Type.Object({ type: oneOf("input_text", "output_text", "text"), text: Type.String() }),
      tagged("refusal", { refusal: Type.String() }),
      tagged("input_image", {}, { image_url: Type.String() }),
      tagged("input_file", {}, { file_data: Type.String(), file_url: Type.String(), filename: Type.String() }),
      tagged("input_audio", {}, { input_audio: options({ data: Type.String() }) }),
    ]),
  ),
]);
export type Content = Static<typeof Content>;

const Texts = Type.Array(Type.Object({ text: Type.String() }));
const CALL = { call_id: Type.String(), name: Type.String() };
const NAMESPACE = { namespace: Type.String() };

const CALL_ID = { call_id: Type.String() };
const ID = { id: Type.String() };

/** What OpenAI's built-in tools left in a conversation that began on its servers. */
const BuiltInItem = Type.Union([
  tagged("local_shell_call", { action: AnyObject }, { ...CALL_ID, ...ID }),
  tagged("local_shell_call_output", { output: Type.String() }, { ...CALL_ID, ...ID }),
  tagged("shell_call", { ...CALL_ID, action: AnyObject }),
  tagged("shell_call_output", { ...CALL_ID, output: Type.Unknown() }),
  tagged("apply_patch_call", { ...CALL_ID, operation: AnyObject }),
  tagged("apply_patch_call_output", { ...CALL_ID, status: Type.Unknown() }, { output: Type.String() }),
  tagged("computer_call", CALL_ID, { action: AnyObject, actions: Type.Array(AnyObject) }),
  tagged("computer_call_output", { ...CALL_ID, output: options({ image_url: Type.String() }) }),
  tagged(
    "mcp_call",
    { ...ID, name: Type.String(), arguments: Type.String() },
    { output: Type.String(), error: Type.Unknown() },
  ),
  tagged("file_search_call", ID, { queries: Type.Array(Type.String()), results: Type.Unknown() }),
  tagged("code_interpreter_call", ID, { code: Type.String(), outputs: Type.Unknown() }),
  // These hold nothing that a model here could use.
  Type.Object({
    type: oneOf(
      "web_search_call",
      "image_generation_call",
      "mcp_list_tools",
      "mcp_approval_request",
      "mcp_approval_response",
    ),
  }),
]);
export type BuiltInItem = Static<typeof BuiltInItem>;

const Item = Type.Union([
  Type.Object({
    type: Type.Optional(Type.Literal("message")),
    role: oneOf("system", "developer", "user", "assistant"),
    content: Content,
  }),
  tagged("reasoning", {}, { content: Texts, summary: Texts }),
  tagged("function_call", { ...CALL, arguments: Type.String() }, NAMESPACE),
  tagged("custom_tool_call", { ...CALL, input: Type.String() }, NAMESPACE),
  tagged("function_call_output", { call_id: Type.String(), output: Content }),
  tagged("custom_tool_call_output", { call_id: Type.String(), output: Content }),
  tagged("tool_search_call", {}, { call_id: Type.String(), arguments: Type.Unknown() }),
  tagged("tool_search_output", { tools: Tools }, { call_id: Type.String() }),
  tagged("additional_tools", { tools: Tools }),
  tagged("compaction", {}),
  ...BuiltInItem.anyOf,
]);
export type Item = Static<typeof Item>;

export const ResponsesBody = Type.Object({
  input: Type.Union([
    Type.String(),
    Type.Array(Type.Union([...Item.anyOf, tagged("item_reference", { id: Type.String() })])),
  ]),
  ...COMMON_FIELDS,
  ...REPORT_FIELDS,
  ...TEMPLATE_FIELDS,
  ...optional({
    instructions: Type.String(),
    max_output_tokens: TokenLimit,
    tools: Tools,
    tool_choice: Type.Union([
      ...oneOf("auto", "none", "required").anyOf,
      Type.Object({ type: oneOf("function", "custom"), name: Type.String(), ...optional(NAMESPACE) }),
      tagged("allowed_tools", {
        mode: oneOf("auto", "required"),
        tools: Type.Array(Type.Object({ type: Type.String(), ...optional({ name: Type.String(), ...NAMESPACE }) })),
      }),
    ]),
    parallel_tool_calls: Type.Boolean(),
    reasoning: options({ effort: Type.String() }),
    text: options({
      format: Type.Union([
        Type.Object({ type: oneOf("text", "json_object") }),
        tagged("json_schema", { schema: AnyObject }),
      ]),
    }),
    top_logprobs: Type.Integer(),
    previous_response_id: Type.String(),
    store: Type.Boolean(),
    metadata: AnyObject,
  }),
});
export type ResponsesBody = Static<typeof ResponsesBody>;
