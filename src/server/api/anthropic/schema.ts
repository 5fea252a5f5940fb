import { type Static, Type } from "@sinclair/typebox";
import { AnyObject, oneOf, optional, options, tagged } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { COMMON_FIELDS, StopStrings } from "../replies/sampling.ts";
import { TEMPLATE_FIELDS } from "../replies/thinking.ts";

const Text = tagged("text", { text: Type.String() });

const FileSource = Type.Union([
  tagged("base64", { data: Type.String() }),
  tagged("url", { url: Type.String() }),
  tagged("file", {}),
]);
const Image = tagged("image", { source: FileSource });
const DocumentSource = Type.Union([
  ...FileSource.anyOf,
  tagged("text", { data: Type.String() }),
  tagged("content", { content: Type.Union([Type.String(), Type.Array(Type.Union([Text, Image]))]) }),
]);

const Document = tagged("document", { source: DocumentSource }, { title: Type.String() });

const Content = Type.Union([
  Text,
  Image,
  Document,
  tagged("search_result", { source: Type.String(), title: Type.String(), content: Type.Array(Text) }),
  tagged("tool_reference", { tool_name: Type.String() }),
]);
export type Content = Static<typeof Content>;

const CALL = { id: Type.String(), name: Type.String() };
const RESULT = { content: Type.Union([Type.String(), Type.Array(Content)]), is_error: Type.Boolean() };

/** A tool's result. Those of the tools that Anthropic's servers run stand in the assistant's own message. */
const Result = Type.Union([
  tagged("tool_result", { tool_use_id: Type.String() }, RESULT),
  tagged("mcp_tool_result", { tool_use_id: Type.String() }, RESULT),
  tagged("web_fetch_tool_result", {
    tool_use_id: Type.String(),
    content: options({ content: Document, error_code: Type.String() }),
  }),
  Type.Object({
    type: oneOf(
      "web_search_tool_result",
      "code_execution_tool_result",
      "bash_code_execution_tool_result",
      "text_editor_code_execution_tool_result",
      "tool_search_tool_result",
      "advisor_tool_result",
    ),
    tool_use_id: Type.String(),
    content: Type.Unknown(),
  }),
]);
export type Result = Static<typeof Result>;

const Block = Type.Union([
  ...Content.anyOf,
  ...Result.anyOf,
  tagged("thinking", { thinking: Type.String() }),
  tagged("tool_use", CALL, { input: AnyObject }),
  tagged("server_tool_use", CALL, { input: AnyObject }),
  tagged("mcp_tool_use", CALL, { input: AnyObject }),
  tagged("compaction", {}, { content: Type.String() }),
  tagged("container_upload", {}),
  tagged("redacted_thinking", {}),
  tagged("mcp_tool_listing", {}),
  tagged("fallback", {}),
]);
export type Block = Static<typeof Block>;

const Format = tagged("json_schema", { schema: AnyObject });
const PARALLEL = { disable_parallel_tool_use: Type.Boolean() };

export const MessagesBody = Type.Object({
  messages: Type.Array(
    Type.Object({
      role: oneOf("user", "assistant", "system"),
      content: Type.Union([Type.String(), Type.Array(Block)]),
    }),
    { minItems: 1 },
  ),
  ...COMMON_FIELDS,
  ...TEMPLATE_FIELDS,
  ...optional({
    system: Type.Union([Type.String(), Type.Array(Text)]),
    stop_sequences: StopStrings,
    tools: Type.Array(
      options({
        type: Type.String(),
        name: Type.String(),
        description: Type.String(),
        input_schema: AnyObject,
        defer_loading: Type.Boolean(),
      }),
      { maxItems: LIMITS.tools },
    ),
    tool_choice: Type.Union([
      Type.Object({ type: oneOf("auto", "any", "none"), ...optional(PARALLEL) }),
      tagged("tool", { name: Type.String() }, PARALLEL),
    ]),
    thinking: Type.Object({ type: Type.String(), budget_tokens: Type.Optional(Type.Integer({ minimum: 0 })) }),
    output_config: options({ effort: Type.String(), format: Format }),
    output_format: Format,
  }),
});
export type MessagesBody = Static<typeof MessagesBody>;
