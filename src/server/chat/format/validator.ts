import { Child } from "../../../common/ipc/child.ts";
import { within } from "../../../common/ipc/restartable.ts";
import type { ValidateCalls } from "../../../common/protocol/validate.ts";
import { messageOf, RequestError } from "../../../common/support/errors.ts";
import { selfCommand } from "../../../common/support/self.ts";
import type { JsonObject, ReplyEvent } from "../types.ts";

const DEADLINE_SECONDS = 30;
const IDLE_MS = 60_000;
const MOST_IDLE = 4;
/** How many of the markers that end reasoning are tried as the place where the answer begins. */
const MOST_MARKERS = 8;

/** What a reply's content must fit. */
export interface Expectation {
  /** A standard schema. */
  schema: JsonObject;
  /** The start of the content, if the client wrote it. */
  prefill?: string;
  /** The markers that end reasoning, if that is left in the content. */
  reasoningEnds?: string[];
}

type Checker = ReturnType<typeof startChecker>;

/**
 * Checks finished replies against their schemas. Each check has a child to itself, since a client's pattern or nested
 * choices can keep one busy without bound.
 */
export class ReplyValidator {
  private readonly idle = new Map<Checker, Timer>();

  /** Passes `events` on, and throws in place of their finish if the answer is whole and does not fit. */
  checked(events: AsyncGenerator<ReplyEvent>, expected?: Expectation): AsyncGenerator<ReplyEvent> {
    return expected ? this.checking(events, expected) : events;
  }

  async stop(): Promise<void> {
    await Promise.all([...this.idle.keys()].map((checker) => this.take(checker).child.kill()));
  }

  private async *checking(events: AsyncIterable<ReplyEvent>, expected: Expectation): AsyncGenerator<ReplyEvent> {
    // The child starts while the reply is written.
    if (this.idle.size === 0) this.rest(startChecker());
    let content = "";
    for await (const event of events) {
      if (event.type === "content") content += event.text;
      if (event.type === "finish" && (event.finish.reason === "end" || event.finish.reason === "stop_string")) {
        const fault = await this.faultOf(expected.schema, readingsOf(content, expected));
        const cause = event.finish.reason === "stop_string" ? ", which a stop string ended," : "";
        if (fault)
          throw new RequestError("internal", `the reply${cause} does not fit the schema: ${fault.slice(0, 300)}`);
      }
      yield event;
    }
  }

  private async faultOf(schema: JsonObject, readings: string[]): Promise<string | undefined> {
    const resting = this.idle.keys().find(({ child }) => child.alive);
    const checker = resting ? this.take(resting) : startChecker();
    const answer = checker.calls.call("faultOf", { schema: JSON.stringify(schema), readings });
    try {
      return await within(checker.child, { seconds: DEADLINE_SECONDS }, answer);
    } catch (error) {
      throw new RequestError(
        "invalid",
        `the reply cannot be checked against the schema: ${messageOf(error)}`,
        "response_format",
      );
    } finally {
      if (this.idle.size < MOST_IDLE) this.rest(checker);
      else void checker.child.kill();
    }
  }

  private rest(checker: Checker): void {
    this.idle.set(checker, setTimeout(() => this.take(checker).child.kill(), IDLE_MS).unref());
  }

  private take(checker: Checker): Checker {
    clearTimeout(this.idle.get(checker));
    this.idle.delete(checker);
    return checker;
  }
}

function startChecker() {
  const child = new Child(selfCommand("__validate"), { logs: false });
  return { child, calls: child.connect<ValidateCalls>() };
}

/** The texts that may be the answer, the likeliest first. */
function readingsOf(content: string, { prefill = "", reasoningEnds = [] }: Expectation): string[] {
  const afterReasoning = reasoningEnds.flatMap((marker) => {
    const places = content.matchAll(new RegExp(RegExp.escape(marker), "g")).take(MOST_MARKERS);
    return [...places].map(({ index }) => content.slice(index + marker.length));
  });
  return [...new Set([prefill + content, content, ...afterReasoning])];
}
