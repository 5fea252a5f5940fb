import { type Static, Type } from "@sinclair/typebox";
import { version } from "../../../../package.json";
import type { Finish, OutputFormat, ReplyEvent, Usage } from "../../chat/types.ts";
import { COMMENT_FRAME, dataFrame, oneLineJson } from "../http/event-stream.ts";
import { AnyObject, oneOf, options } from "../http/schema.ts";
import { type Accepted, newId, type StreamWriter, unixTime } from "../replies/job.ts";
import { progressFields, REPORT_FIELDS } from "../replies/reports.ts";
import { COMMON_FIELDS, Copies } from "../replies/sampling.ts";
import { timingsOf, totalUsage } from "../replies/timings.ts";
import type { Outcome } from "../replies/transcript.ts";
import { openaiError } from "./errors.ts";

const Shared = options({
  ...COMMON_FIELDS,
  ...REPORT_FIELDS,
  n: Copies,
  stream_options: options({ include_usage: Type.Boolean() }),
  response_format: Type.Union([
    Type.Object({ type: oneOf("text", "json_object"), schema: Type.Optional(AnyObject) }),
    Type.Object({ type: Type.Literal("json_schema"), json_schema: options({ schema: AnyObject }) }),
  ]),
});
type Shared = Static<typeof Shared>;

/** The fields that chat and text completions share. */
export const SHARED_FIELDS = Shared.properties;

export function responseFormat({ response_format: format }: Shared): OutputFormat | undefined {
  if (!format || format.type === "text") return undefined;
  return { kind: "json", schema: format.type === "json_schema" ? format.json_schema.schema : format.schema };
}

export function finishReason({ reason }: Finish): string {
  return reason === "length" || reason === "tool_calls" ? reason : "stop";
}

type Kind = "chat.completion" | "chat.completion.chunk" | "text_completion";

/** The fields around `choices`. */
export function envelope(object: Kind, { lease }: Accepted) {
  const id = newId(object === "text_completion" ? "cmpl-" : "chatcmpl-");
  return { id, object, created: unixTime(), model: lease.name, system_fingerprint: `build-${version}` };
}

/** The `usage` and `timings` of a whole request. */
export function costs(outcomes: Outcome[], body: Shared & { prediction?: unknown }) {
  const total = totalUsage(outcomes, body.n);
  const usage = {
    prompt_tokens: total.promptTokens,
    completion_tokens: total.generatedTokens,
    total_tokens: total.promptTokens + total.generatedTokens,
    prompt_tokens_details: { cached_tokens: total.cachedTokens },
    completion_tokens_details: {
      reasoning_tokens: total.reasoningTokens,
      accepted_prediction_tokens: body.prediction ? total.acceptedPredictionTokens : undefined,
      rejected_prediction_tokens: body.prediction ? total.rejectedPredictionTokens : undefined,
    },
  };
  return { usage, timings: timingsOf(total) };
}

/** Formats one choice's events. `send` takes an entry of `choices`, and sends it as a chunk of its own. */
export type ChoiceWriter = (event: ReplyEvent, send: (choice: object) => void) => void;

const DONE = "data: [DONE]\n\n";

/** The writer of a stream, or nothing if the request does not ask for one. */
export function chunkWriter(
  object: Kind,
  body: Shared,
  choiceWriter: (index: number, accepted: Accepted) => ChoiceWriter,
): StreamWriter | undefined {
  if (!body.stream) return undefined;
  return {
    heartbeat: () => COMMENT_FRAME,
    fail: (error) => dataFrame(openaiError(error)) + DONE,
    begin(accepted) {
      const fields = envelope(object, accepted);
      // Everything but the choice is the same in every chunk, so it is serialized once.
      const head = `data: ${oneLineJson(fields).slice(0, -1)},"choices":[`;
      const writers = accepted.replies.map((_, index) => choiceWriter(index, accepted));
      const usages: (Usage | undefined)[] = [];
      return {
        event(event, index) {
          if (event.type === "tokens" || event.type === "finish") usages[index] = event.usage;
          const usage = usages[index];
          const extra = event.type === "progress" ? progressFields(event) : usage && { timings: timingsOf(usage) };
          const tail = extra ? `,${JSON.stringify(extra).slice(1, -1)}` : "";
          let frames = "";
          writers[index]?.(event, (choice) => {
            frames += `${head}${oneLineJson(choice)}]${tail}}\n\n`;
          });
          return frames;
        },
        closing(outcomes) {
          if (!body.stream_options?.include_usage) return DONE;
          return dataFrame({ ...fields, choices: [], ...costs(outcomes, body) }) + DONE;
        },
      };
    },
  };
}
