import { messageOf } from "../../../../common/support/errors.ts";
import type { ListedModel } from "../../listed-model.ts";
import { Refusal, type Server, Unreachable } from "../server.ts";
import { chunksOf, routeOf, warningsOf } from "./stream.ts";
import type { Answer } from "./turns.ts";

/** Fills in `answer` as the model writes it, and calls `onChange` each time. */
export async function ask(
  server: Server,
  model: ListedModel,
  body: object,
  answer: Answer,
  onChange: () => void,
  signal: AbortSignal,
): Promise<void> {
  // A stream that begins while its model loads has no header that gives its route.
  if (model.status.value !== "loaded") {
    await server.post("models/load", { model: model.id }, signal).catch((error) => {
      // Only an administrator's key may ask for a load, but any key's message causes one.
      if (!(error instanceof Refusal && error.status === 403)) throw error;
    });
  }
  const response = await server.post("v1/chat/completions", { ...body, model: model.id, stream: true }, signal);
  answer.route = routeOf(response);
  answer.warnings = warningsOf(response);
  for await (const { choices: [choice] = [], timings } of chunksOf(response)) {
    answer.content += choice?.delta.content ?? "";
    answer.reasoning += choice?.delta.reasoning_content ?? "";
    answer.timings ??= timings;
    if (choice?.finish_reason === "length") answer.interruption = cutOff(answer, model);
    onChange();
  }
}

function cutOff({ timings }: Answer, { context_length: context = Infinity }: ListedModel): string {
  const held = timings ? timings.cache_n + timings.prompt_n + timings.predicted_n : 0;
  return held >= context
    ? "Cut off: the conversation is too long for the model's context"
    : "Cut off by the token limit";
}

/** A failure in words for the person at the page, and whether it lies with the server's being away. */
export function explain(error: unknown): [text: string, concernsServer: boolean] {
  const { code, n_ctx: context } = error instanceof Refusal ? error.detail : { code: undefined, n_ctx: undefined };
  if (code !== "context_length_exceeded")
    return [messageOf(error), error instanceof Unreachable || code === "unavailable"];
  const size = context ? ` of ${context.toLocaleString("en")} tokens` : "";
  return [
    `this conversation is too long for the model's context${size}: start a new chat, or edit an earlier message`,
    false,
  ];
}
