import { RequestError } from "../../../common/support/errors.ts";
import { contentKey } from "../../../common/support/hash.ts";
import type { Replier, Reply, ReplyEvent } from "../../chat/types.ts";
import { type Exchange, unlessAborted } from "../http/endpoint.ts";
import { asRequestError } from "../http/errors.ts";
import { COMMENT_FRAME, EventStream } from "../http/event-stream.ts";
import { abilityOf, withModel } from "../http/leases.ts";
import { LIMITS } from "../limits.ts";
import { checkRequest } from "./checks.ts";
import { headerComments, withHeaders } from "./headers.ts";
import type { Accepted, Job, OneOrMore, StreamWriter } from "./job.ts";
import { type Outcome, Transcript } from "./transcript.ts";

export const HEARTBEAT_MS = 15_000;

/** Runs a job and responds with it, streamed or whole. */
export function answer(exchange: Exchange, job: Job): Promise<Response> {
  for (const request of job.requests) checkRequest(request);
  return job.writer ? answerStreamed(exchange, job, job.writer) : answerWhole(exchange, job);
}

function answerWhole(exchange: Exchange, job: Job): Promise<Response> {
  return run(exchange, job, async (accepted) => {
    const choices = accepted.replies.map(async (reply, choice) => {
      const transcript = new Transcript();
      const outcome = await follow(reply, (event) => {
        exchange.logged.observe(event, choice);
        transcript.add(event);
      });
      return { transcript, ...outcome };
    });
    return withHeaders(Response.json(job.whole(await all(choices), accepted)), accepted);
  });
}

/**
 * Headers go out when the job is accepted, so that a refusal has its own status. If a model is still loading at the
 * first heartbeat they go out then, since clients give up on a silent server, and a refusal becomes an event.
 */
function answerStreamed(exchange: Exchange, job: Job, writer: StreamWriter): Promise<Response> {
  const { promise, resolve, reject } = Promise.withResolvers<Response>();
  const stream = new EventStream(writer.contentType);
  let headersSent = false;
  const heartbeat = setInterval(() => {
    headersSent = true;
    stream.write(writer.heartbeat());
    resolve(stream.response);
  }, HEARTBEAT_MS);

  const work = run(exchange, job, async (accepted) => {
    const frames = writer.begin(accepted);
    if (headersSent && !writer.contentType) stream.write(headerComments(accepted));
    // Bun sends the headers only with the body's first bytes.
    stream.write(frames.opening ?? COMMENT_FRAME);
    resolve(withHeaders(stream.response, accepted));
    const outcomes = accepted.replies.map((reply, choice) =>
      follow(reply, (event) => {
        if (stream.overflowing) throw new RequestError("unavailable", "the client stopped reading the stream");
        exchange.logged.observe(event, choice);
        stream.write(frames.event(event, choice));
      }),
    );
    stream.close(frames.closing(await all(outcomes)));
  }).catch((thrown) => {
    const error = asRequestError(thrown);
    stream.close(writer.fail(error));
    if (writer.refusesInStream?.(error)) resolve(stream.response);
    else reject(error);
  });
  exchange.extend(work.finally(() => clearInterval(heartbeat)));
  return promise;
}

/** Holds the model while `use` runs. However that ends, every choice that is still running is cancelled. */
async function run<Result>(exchange: Exchange, job: Job, use: (accepted: Accepted) => Promise<Result>) {
  const { logged } = exchange;
  logged.list();
  const ended = new AbortController();
  const { signal } = ended;
  const work = withModel({ ...exchange, signal }, job.model, async (lease) => {
    signal.throwIfAborted();
    const choices = choicesOf(job);
    const chat = abilityOf(lease, "chat");
    using _places = chat.reserve?.(choices);
    const accepted = { lease, replies: await submit(job, chat, { ...exchange, signal }) };
    logged.accept(accepted);
    return await use(accepted);
  });
  try {
    const result = await unlessAborted(exchange.signal, work);
    logged.end("done");
    return result;
  } catch (error) {
    if (exchange.signal.aborted) logged.end("cancelled");
    else logged.fail(error);
    ended.abort(error);
    throw error;
  }
}

function choicesOf({ requests, copies = 1 }: Job): number {
  if (requests.length * copies <= LIMITS.choices) return requests.length * copies;
  throw new RequestError("invalid", `n times the number of prompts is over the limit of ${LIMITS.choices}`, "n");
}

async function submit({ requests, copies = 1 }: Job, chat: Replier, exchange: Exchange): Promise<Reply[]> {
  const { arrivedAt, signal } = exchange;
  const replies = requests.map((request) => {
    const seed = request.sampling.seed ?? chat.sampling.seed;
    const samplings = Array.from({ length: copies }, (_, copy) =>
      copy > 0 && seed !== undefined ? { ...request.sampling, seed: (seed + copy) >>> 0 } : request.sampling,
    );
    const own = { cacheSalt: saltOf(exchange, request.cacheSalt), priority: priorityOf(exchange, request.priority) };
    return chat.replies({ ...request, arrivedAt, owner: exchange.caller?.digest, ...own }, samplings, signal);
  });
  return (await Promise.all(replies)).flat();
}

/**
 * The salt that keeps a request's cached prompts from other requests. It is made of its API key and its own
 * `cache_salt`.
 */
function saltOf({ caller, settings }: Exchange, given?: string): string | undefined {
  const key = settings.shareCache ? undefined : caller?.digest;
  return key === undefined && given === undefined ? undefined : contentKey(JSON.stringify([key, given]));
}

/**
 * Any key may lower its own priority. Only an administrator may raise it, since that can preempt other keys' requests.
 */
function priorityOf({ caller }: Exchange, given?: number): number | undefined {
  return given === undefined || caller?.admin ? given : Math.max(given, 0);
}

async function follow(reply: Reply, each: (event: ReplyEvent) => void): Promise<Outcome> {
  let outcome: Outcome | undefined;
  for await (const event of reply) {
    each(event);
    if (event.type === "finish") outcome = event;
  }
  if (!outcome) throw new RequestError("unavailable", "the reply was cut short: send the request again");
  return outcome;
}

async function all<Result>(choices: Promise<Result>[]): Promise<OneOrMore<Result>> {
  const [first, ...rest] = await Promise.all(choices);
  if (first === undefined) throw new Error("a job has no request");
  return [first, ...rest];
}
