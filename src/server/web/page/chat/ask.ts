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
  // The model is loaded first, because a stream that begins during the load lacks the `x-engine-route` header.
  if (model.status.value !== "loaded") {
    await server.post("models/load", { model: model.id }, signal).catch((error) => {
      // Only an administrator's key may ask for a load. With any other key, the chat request itself loads the model.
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

/** Returns the message to show for an error, and whether its cause is that the server is unavailable. */
export function explain(error: unknown): [text: string, concernsServer: boolean] {
  const detail = error instanceof Refusal ? error.detail : undefined;
  if (detail?.code === "context_length_exceeded") {
    const size = detail.n_ctx ? ` of ${detail.n_ctx.toLocaleString("en")} tokens` : "";
    const problem = `this conversation is too long for the model's context${size}`;
    return [`${problem}: start a new chat, or edit an earlier message`, false];
  }
  return [messageOf(error), error instanceof Unreachable || detail?.code === "unavailable"];
}
