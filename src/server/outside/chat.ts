import { text } from "node:stream/consumers";
import type { Route, Sampling } from "../../common/inference/generation.ts";
import type { Metrics } from "../../common/inference/metrics.ts";
import { expectedOf } from "../chat/format/standard.ts";
import { unheldInputs } from "../chat/format/tool-input.ts";
import { ReplyValidator } from "../chat/format/validator.ts";
import type { Input, Replier, Reply, ReplyRequest } from "../chat/types.ts";
import { chatBody } from "./chat-body.ts";
import { chatEvents } from "./chat-events.ts";
import { refusalOf } from "./refusal.ts";
import type { OutsideServer } from "./server.ts";
import { UsageMeter } from "./usage.ts";

export const OUTSIDE_ROUTE: Route = { device: "outside", reason: "the model is another server's" };

/** Lets every dialect speak to an outside server, through its chat completions. */
export class OutsideChat implements Replier {
  readonly sampling = {};
  private readonly validator = new ReplyValidator();

  constructor(
    private readonly server: OutsideServer,
    private readonly metrics: Metrics,
  ) {}

  replies(request: ReplyRequest, samplings: Partial<Sampling>[], signal: AbortSignal): Promise<Reply[]> {
    return Promise.all(samplings.map((sampling) => this.reply({ ...request, sampling }, signal)));
  }

  /** Chat completions have no route that counts tokens, so this asks for a reply of one token and reads its usage. */
  async countTokens(input: Input, signal = new AbortController().signal): Promise<number> {
    for await (const event of await this.reply({ input, sampling: {}, maxTokens: 1 }, signal)) {
      if (event.type === "finish" && event.usage.promptTokens > 0) return event.usage.promptTokens;
    }
    throw this.server.garbled("no count of tokens");
  }

  private async reply(request: ReplyRequest, signal: AbortSignal): Promise<Reply> {
    const { server } = this;
    const meter = new UsageMeter(this.metrics, request.arrivedAt);
    const schema = expectedOf(request.format);
    const upstream = await server.post("/v1/chat/completions", { model: server.name, ...chatBody(request) }, signal);
    if (upstream.status !== 200) throw refusalOf(server.name, upstream.status, await text(upstream.body));
    return {
      prompt: { tokens: [], images: [] },
      route: OUTSIDE_ROUTE,
      warnings: unheldInputs(request.input),
      [Symbol.asyncIterator]: () => this.validator.checked(chatEvents(server, upstream, meter), schema && { schema }),
    };
  }
}
