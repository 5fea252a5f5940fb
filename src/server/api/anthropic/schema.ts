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

const Content = Type.Union([
  Text,
  Image,
  tagged("document", { source: DocumentSource }, { title: Type.String() }),
  tagged("search_result", { source: Type.String(), title: Type.String(), content: Type.Array(Text) }),
  tagged("tool_reference", { tool_name: Type.String() }),
]);
export type Content = Static<typeof Content>;

const Block = Type.Union([
  ...Content.anyOf,
  tagged("thinking", { thinking: Type.String() }),
  tagged("redacted_thinking", {}),
  tagged("tool_use", { id: Type.String(), name: Type.String() }, { input: AnyObject }),
  tagged(
    "tool_result",
    { tool_use_id: Type.String() },
    { content: Type.Union([Type.String(), Type.Array(Content)]), is_error: Type.Boolean() },
  ),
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
