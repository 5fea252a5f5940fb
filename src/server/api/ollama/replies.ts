import type { Sampled } from "../../../common/inference/generation.ts";
import type { Input } from "../../chat/types.ts";
import { type Exchange, jsonText, post } from "../http/endpoint.ts";
import { vocabularyOf, withModel } from "../http/leases.ts";
import { answer } from "../replies/answer.ts";
import type { Accepted, Choice, StreamWriter } from "../replies/job.ts";
import { textLogprobs } from "../replies/logprobs.ts";
import { argumentsOf } from "../replies/tools.ts";
import { type CallPart, Transcript } from "../replies/transcript.ts";
import { ChatBody, chatInput, GenerateBody, generateInput, replyRequest, type Shared } from "./request.ts";
import { durations, keepAlive, line, NDJSON, nanoseconds, ollamaError } from "./route.ts";

/** Some of a reply, or all of it. */
interface Piece {
  content?: string;
  thinking?: string;
  calls?: CallPart[];
  tokens?: Sampled[];
}

/** How `/api/chat` or `/api/generate` formats a piece of a reply, and what it adds to the last piece. */
interface Wording {
  piece(piece: Piece): object;
  last?(transcript: Transcript, accepted: Accepted): object;
}

export const chat = post(["/api/chat"], "Continue a conversation, in Ollama's dialect", ChatBody, (exchange, body) =>
  reply(exchange, body, body.messages?.length ? chatInput(body) : undefined, {
    piece: ({ content = "", thinking, calls = [] }) => ({
      message: {
        role: "assistant",
        content,
        thinking: thinking || undefined,
        tool_calls: calls.length > 0 ? calls.map(callOf) : undefined,
      },
    }),
  }),
);

export const generate = post(
  ["/api/generate"],
  "Answer a prompt, in Ollama's dialect",
  GenerateBody,
  (exchange, body) =>
    reply(exchange, body, body.prompt ? generateInput(body) : undefined, {
      piece: ({ content = "", thinking }) => ({ response: content, thinking: thinking || undefined }),
      last({ tokens }, { lease, replies: [first] }) {
        // `context` is a list of token ids. An image has none, and an outside server does not report its own.
        if (body.raw || !lease.model.internals || first?.prompt.images.length !== 0) return {};
        return { context: first.prompt.tokens.concat(tokens.map(({ token }) => token)) };
      },
    }),
);

function callOf({ id, name, arguments: text }: CallPart, index: number) {
  return { id, function: { index, name, arguments: argumentsOf(text) } };
}

/** A request with no input only loads its model, or unloads it. */
async function reply(exchange: Exchange, body: Shared, input: Input | undefined, wording: Wording): Promise<object> {
  const frame = (piece: Piece, accepted?: Accepted) => ({
    model: body.model || accepted?.lease.name,
    created_at: new Date().toISOString(),
    ...wording.piece(piece),
    logprobs:
      body.logprobs && accepted && piece.tokens?.length
        ? textLogprobs(piece.tokens, vocabularyOf(accepted.lease))
        : undefined,
    done: false,
  });
  const request = input && replyRequest(body, input);
  const seconds = keepAlive(exchange, body);
  if (!request) {
    if (seconds === 0) exchange.requireAdmin("unloading a model");
    await (seconds === 0 ? exchange.service.unload(body.model ?? "") : withModel(exchange, body.model, () => {}));
    return jsonText(line({ ...frame({}), done: true, done_reason: seconds === 0 ? "unload" : "load" }));
  }

  const ending = ({ finish, usage, transcript }: Choice, accepted: Accepted) => ({
    done: true,
    done_reason: finish.reason === "length" ? "length" : "stop",
    ...wording.last?.(transcript, accepted),
    ...durations(exchange),
    prompt_eval_count: usage.promptTokens,
    prompt_eval_duration: nanoseconds(usage.promptMs),
    eval_count: usage.generatedTokens,
    eval_duration: nanoseconds(usage.generationMs),
    reasoning_loops_closed: usage.closedLoops || undefined,
  });
  const writer: StreamWriter = {
    contentType: NDJSON,
    // This format has no comment lines, so the heartbeat is a piece with no text.
    heartbeat: () => line(frame({})),
    fail: (error) => line(ollamaError(error)),
    begin(accepted) {
      const transcript = new Transcript();
      let sent = 0;
      const next = (piece: Piece) => {
        const tokens = transcript.tokens.slice(sent);
        sent = transcript.tokens.length;
        return frame({ ...piece, tokens }, accepted);
      };
      return {
        opening: line(frame({}, accepted)),
        event(event) {
          transcript.add(event);
          if (event.type === "content") return line(next({ content: event.text }));
          return event.type === "reasoning" ? line(next({ thinking: event.text })) : "";
        },
        closing([outcome]) {
          const calls = wholeCalls({ ...outcome, transcript });
          const last = () => line({ ...next({}), ...ending({ ...outcome, transcript }, accepted) });
          return (calls.length > 0 ? line(next({ calls })) : "") + last();
        },
      };
    },
  };
  return answer(exchange, {
    model: body.model,
    requests: [request],
    writer: body.stream === false ? undefined : writer,
    whole([choice], accepted) {
      const { transcript } = choice;
      const texts = { content: transcript.text("content"), thinking: transcript.text("reasoning") };
      return {
        ...frame({ ...texts, calls: wholeCalls(choice), tokens: transcript.tokens }, accepted),
        ...ending(choice, accepted),
      };
    },
  });
}

/** Leaves out a call that the token limit cut off. Its arguments would become `{}`, and look like a complete call. */
function wholeCalls({ transcript, finish }: Choice): CallPart[] {
  return transcript.calls.filter((call) => finish.reason !== "length" || call !== transcript.parts.at(-1));
}
