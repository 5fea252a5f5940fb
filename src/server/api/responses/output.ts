import { newId, unixTime } from "../replies/job.ts";
import { timingsOf } from "../replies/timings.ts";
import { argumentsOf } from "../replies/tools.ts";
import type { CallPart, Outcome, Part } from "../replies/transcript.ts";
import type { BuiltInItem, Item, ResponsesBody } from "./schema.ts";
import { TOOL_SEARCH, type Toolbox } from "./toolbox.ts";

type Status = "in_progress" | "completed" | "incomplete";
export type OutputItem = Item & { id: string; status: Status };

/** One response object, at each stage of its life. */
export class ResponseObject {
  /** The request's own name for the model, until one is leased. */
  model: string;
  private readonly key = newId("");
  readonly id = `resp_${this.key}`;
  private readonly createdAt = unixTime();

  constructor(
    private readonly body: ResponsesBody,
    private readonly tools: Toolbox,
    private readonly onFinish: (id: string, output: OutputItem[], response: object) => void,
  ) {
    this.model = body.model ?? "";
  }

  inProgress() {
    const { body } = this;
    return {
      id: this.id,
      object: "response",
      created_at: this.createdAt,
      model: this.model,
      status: "in_progress",
      output: [],
      error: null,
      incomplete_details: null,
      instructions: body.instructions ?? null,
      previous_response_id: body.previous_response_id ?? null,
      max_output_tokens: body.max_output_tokens ?? null,
      temperature: body.temperature ?? null,
      top_p: body.top_p ?? null,
      tools: body.tools ?? [],
      tool_choice: body.tool_choice ?? "auto",
      parallel_tool_calls: body.parallel_tool_calls ?? true,
      text: body.text ?? { format: { type: "text" } },
      metadata: body.metadata ?? {},
    };
  }

  finish(parts: Part[], { finish, usage }: Outcome) {
    const status = finish.reason === "length" ? "incomplete" : "completed";
    const output = parts.map((part, index) =>
      this.item(part, index, index === parts.length - 1 ? status : "completed"),
    );
    const response = {
      ...this.inProgress(),
      status,
      output,
      incomplete_details: status === "incomplete" ? { reason: "max_output_tokens" } : null,
      usage: {
        input_tokens: usage.promptTokens,
        input_tokens_details: { cached_tokens: usage.cachedTokens },
        output_tokens: usage.generatedTokens,
        output_tokens_details: { reasoning_tokens: usage.reasoningTokens },
        total_tokens: usage.promptTokens + usage.generatedTokens,
      },
      timings: timingsOf(usage),
    };
    this.onFinish(this.id, output, response);
    return response;
  }

  itemId(part: Part, index: number): string {
    return `${{ reasoning: "rs", content: "msg", tool_call: "fc" }[part.type]}_${this.key}${index}`;
  }

  item(part: Part, index: number, status: Status): OutputItem {
    const common = { id: this.itemId(part, index), status };
    if (part.type === "tool_call") return { ...common, ...this.call(part) };
    return part.type === "content"
      ? { ...common, type: "message", role: "assistant", content: [outputText(part.text)] }
      : { ...common, type: "reasoning", summary: [], content: [reasoningText(part.text)] };
  }

  /** Whether a call's arguments reach the client as the model wrote them. */
  isFunction(call: CallPart): boolean {
    return (this.tools.get(call.name)?.type ?? "function") === "function";
  }

  private call({
    id: call_id,
    name: flat,
    arguments: text,
  }: CallPart): Exclude<Item, BuiltInItem> & { execution?: "client" } {
    const { type, name = flat, namespace } = this.tools.get(flat) ?? {};
    if (type === TOOL_SEARCH)
      return { type: "tool_search_call", call_id, execution: "client", arguments: argumentsOf(text) };
    if (type !== "custom") return { type: "function_call", call_id, name, namespace, arguments: text };
    const { input } = argumentsOf(text);
    return { type: "custom_tool_call", call_id, name, namespace, input: typeof input === "string" ? input : "" };
  }
}

export const outputText = (text: string) => ({ type: "output_text" as const, text, annotations: [], logprobs: [] });
export const reasoningText = (text: string) => ({ type: "reasoning_text", text });
