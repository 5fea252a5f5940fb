import { messageOf } from "../../../../common/support/errors.ts";
import type { ListedModel } from "../../listed-model.ts";
import { Refusal, type Server, Unreachable } from "../server.ts";
import { chunksOf, routeOf, warningsOf } from "./stream.ts";
import type { Answer, Turn } from "./turns.ts";

/** Fills in `answer` as the model writes it, and calls `onChange` each time. */
export async function ask(
  server: Server,
  model: ListedModel,
  body: object,
  answer: Answer,
  onChange: () => void,
  signal: AbortSignal,
): Promise<void> {
  const response = await server.post("v1/chat/completions", { ...body, model: model.id, stream: true }, signal);
  const headers = new Headers(response.headers);
  for await (const { choices: [choice] = [], timings } of chunksOf(response, headers)) {
    answer.route ??= routeOf(headers);
    answer.warnings ??= warningsOf(headers);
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

/** Returns the message to show for a failed reply to `turns`, and whether its cause is that the server is unavailable. */
export function explain(error: unknown, turns: Turn[]): [text: string, concernsServer: boolean] {
  const last = turns.at(-1);
  const files = last?.role === "user" ? last.attachments.map(({ name }) => name) : [];
  const detail = error instanceof Refusal ? error.detail : undefined;
  if (detail?.code === "context_length_exceeded") {
    const size = detail.n_ctx ? ` of ${detail.n_ctx.toLocaleString("en")} tokens` : "";
    return [tooLong(`the model's context${size}`, files, turns.length > 1), false];
  }
  // The server names a file by its place in the request, where a message's files come before its text.
  const [, place, cause] = /^messages\[\d+\]\.content\[(\d+)\]\S* is (.*)/s.exec(detail?.message ?? "") ?? [];
  const file = files[Number(place)];
  if (file && cause) return [unreadable(file, cause), false];
  return [messageOf(error), error instanceof Unreachable || detail?.code === "unavailable"];
}

// These messages do not begin with a file's name, because the page capitalizes their first letter.
function tooLong(context: string, files: string[], hasHistory: boolean): string {
  if (files.length > 0) {
    const way = `attach only the part that matters${hasHistory ? ", or start a new chat" : ""}`;
    return `there is no room for ${files.join(" and ")} in ${context}: ${way}`;
  }
  if (!hasHistory) return `this message is too long for ${context}: shorten it`;
  return `this conversation is too long for ${context}: start a new chat, or edit an earlier message`;
}

function unreadable(file: string, cause: string): string {
  if (cause.includes("holds no text")) {
    return `there is no text in ${file}, as with a scan: run it through OCR, or attach its pages as images for a model that sees`;
  }
  return `the file ${file} is ${cause}. Remove it, or attach its text in its place`;
}
