import type { RequestError } from "../../../common/support/errors.ts";
import { namedFrame } from "../http/event-stream.ts";
import { openaiError } from "../openai/errors.ts";
import type { Accepted, Frames, StreamWriter } from "../replies/job.ts";
import { type PartWriter, partFrames } from "../replies/part-frames.ts";
import { progressFields } from "../replies/reports.ts";
import { timingsOf } from "../replies/timings.ts";
import { type Part, Transcript } from "../replies/transcript.ts";
import { outputText, type ResponseObject, reasoningText } from "./output.ts";

const TEXTS = {
  content: { event: "output_text", part: outputText, extra: { logprobs: [] } },
  reasoning: { event: "reasoning_text", part: reasoningText, extra: {} },
};

/** A response as numbered events. */
export class ResponseStream implements StreamWriter, PartWriter {
  private sequence = 0;
  /** Set if the request asks for `timings_per_token`. */
  private timings?: object;
  private readonly transcript = new Transcript();

  constructor(private readonly response: ResponseObject) {}

  begin({ lease }: Accepted): Frames {
    this.response.model = lease.name;
    const { transcript } = this;
    const frames = partFrames(transcript, this);
    return {
      opening: this.heartbeat(),
      event: (event) => {
        if (event.type === "progress") return this.heartbeat(progressFields(event));
        if (event.type === "tokens") this.timings = event.usage && timingsOf(event.usage);
        return frames(event);
      },
      closing: ([outcome]) => {
        const response = this.response.finish(transcript.parts, outcome);
        return this.frame(response.status, { response });
      },
    };
  }

  /**
   * Codex times out on a stream that has only comments, so the heartbeat is an event. OpenAI's SDK replaces its copy of
   * the response with the event's, so that has to hold all the output so far.
   */
  heartbeat(more?: object): string {
    const { parts } = this.transcript;
    const output = parts.map((part, index) =>
      this.response.item(part, index, index < parts.length - 1 ? "completed" : "in_progress"),
    );
    return this.created() + this.frame("in_progress", { response: { ...this.response.inProgress(), output }, ...more });
  }

  fail(error: RequestError): string {
    const { code, message } = openaiError(error).error;
    const response = { ...this.response.inProgress(), status: "failed", error: { code, message } };
    return this.created() + this.frame("failed", { response });
  }

  /** Codex compacts its history only on a failed response with this code, not on a 400. */
  refusesInStream(error: RequestError): boolean {
    return error.failure === "overflow";
  }

  open(part: Part, index: number): string {
    const item = this.response.item(part, index, "in_progress");
    if (part.type === "tool_call") return this.frame("output_item.added", { output_index: index, item });
    const added = this.frame("output_item.added", { output_index: index, item: { ...item, content: [] } });
    return added + this.about(part, index, "content_part.added", { part: TEXTS[part.type].part("") });
  }

  extend(part: Part, index: number, delta: string): string {
    if (part.type !== "tool_call") {
      const { event, extra } = TEXTS[part.type];
      return this.about(part, index, `${event}.delta`, { delta, ...extra, timings: this.timings });
    }
    return this.response.isFunction(part) ? this.about(part, index, "function_call_arguments.delta", { delta }) : "";
  }

  close(part: Part, index: number, cutOff: boolean): string {
    const item = this.response.item(part, index, cutOff ? "incomplete" : "completed");
    let frames = "";
    if (part.type !== "tool_call") {
      const { event, extra, part: wrap } = TEXTS[part.type];
      frames += this.about(part, index, `${event}.done`, { text: part.text, ...extra });
      frames += this.about(part, index, "content_part.done", { part: wrap(part.text) });
    } else if (item.type === "function_call") {
      frames += this.about(part, index, "function_call_arguments.done", { name: item.name, arguments: item.arguments });
    } else if (item.type === "custom_tool_call") {
      // The input is known only once the JSON around it is whole.
      frames += this.about(part, index, "custom_tool_call_input.delta", { delta: item.input });
      frames += this.about(part, index, "custom_tool_call_input.done", { input: item.input });
    }
    return frames + this.frame("output_item.done", { output_index: index, item });
  }

  private created(): string {
    return this.sequence === 0 ? this.frame("created", { response: this.response.inProgress() }) : "";
  }

  private about(part: Part, index: number, type: string, fields: object): string {
    const item = { item_id: this.response.itemId(part, index), output_index: index };
    return this.frame(type, { ...item, content_index: part.type === "tool_call" ? undefined : 0, ...fields });
  }

  private frame(type: string, fields: object): string {
    return namedFrame({ type: `response.${type}`, sequence_number: this.sequence++, ...fields });
  }
}
