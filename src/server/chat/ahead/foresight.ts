import { DEFAULT_SAMPLING, type Generation } from "../../../common/inference/generation.ts";
import type { Inference } from "../../../common/inference/inference.ts";
import { sharedStart } from "../../../common/support/shared-start.ts";
import type { Planner } from "../planner.ts";
import { Outline } from "../prompt/outline.ts";
import type { Conversation, Input, ReplyEvent } from "../types.ts";
import { Credit, clientOf } from "./credit.ts";
import { type Answer, nextConversation, withoutHeading } from "./next-request.ts";

/** How many conversations are followed. An older one's guess is dropped. */
const GUESSES_KEPT = 8;

/**
 * How long the model must be idle before a question is prepared for. While an agent is running a tool, its next request
 * is probably close, and would have to wait for a step of that work.
 */
const PAUSE_MS = { usual: 250, duringTool: 5000 };

/** The request that a reply answered. */
interface Source {
  conversation: Conversation;
  generation: Omit<Generation, "sampling">;
  runId?: number;
}

interface Guess {
  client: string;
  salt?: string;
  /** The tokens up to the end of the user's last turn, which the conversation's next request begins with. */
  known: number[];
  /** Once the guess is rendered: its tokens, and how many of them a request must share for the work to have paid. */
  expected?: { tokens: number[]; enough: number };
  dropped: AbortController;
}

/** Has the model compute, while it is idle, what each conversation's next request is going to begin with. */
export class Foresight {
  private guesses: Guess[] = [];
  private readonly credit = new Credit();
  private toolIsRunning = false;

  constructor(
    private readonly inference: Inference,
    private readonly planner: Pick<Planner, "promptBefore">,
  ) {}

  /** Judges the guess about a request's conversation, and drops what is left of its work. */
  meet({ prompt: { tokens }, cacheSalt, cachePrompt }: Source["generation"]): void {
    for (const guess of this.guesses.filter(({ salt }) => cachePrompt && salt === cacheSalt)) {
      const { known, expected } = guess;
      const right = expected !== undefined && sharedStart(tokens, expected.tokens) >= expected.enough;
      if (!right && sharedStart(tokens, known) < known.length) continue;
      if (expected) this.credit.settle(guess.client, right);
      this.drop(guess);
    }
  }

  /** A reply's events, after the last of which a guess is made. Gives nothing if no next request can be foreseen. */
  follow(events: AsyncIterable<ReplyEvent>, input: Input, generation: Source["generation"], runId?: number) {
    if (input.kind !== "chat" || !generation.cachePrompt) return undefined;
    // A client that writes a part of the reply or of the prompt itself may send it back in any shape.
    const usual = input.messages.at(-1)?.role !== "assistant" && input.addGenerationPrompt !== false && !input.history;
    return usual ? this.gather(events, { conversation: input, generation, runId }) : undefined;
  }

  private async *gather(events: AsyncIterable<ReplyEvent>, source: Source): AsyncGenerator<ReplyEvent> {
    const answer: Answer = { reasoning: "", text: "", calls: [] };
    const generated: number[] = [];
    for await (const event of events) {
      if (event.type === "tokens") for (const { token } of event.tokens) generated.push(token);
      else if (event.type === "reasoning") answer.reasoning += event.text;
      else if (event.type === "content") answer.text += event.text;
      else if (event.type === "tool_call")
        answer.calls[event.index] = { id: event.id, name: event.name, arguments: "" };
      else if (event.type === "tool_arguments") {
        const call = answer.calls[event.index];
        if (call) call.arguments += event.text;
      }
      // Clients discard or retry a reply that its limit has cut off, so what follows that cannot be known.
      if (event.type === "finish" && event.finish.reason !== "length") this.guess(source, answer, generated);
      yield event;
    }
  }

  private guess(source: Source, answer: Answer, generated: number[]): void {
    const { prompt, cacheSalt: salt, landmarks, opening } = source.generation;
    const calls = answer.calls.length > 0;
    const known = prompt.tokens.slice(0, landmarks?.question);
    const guess = { client: clientOf(source.conversation, calls, salt), salt, known, dropped: new AbortController() };
    this.guesses.push(guess);
    for (const old of this.guesses.slice(0, -GUESSES_KEPT)) this.drop(old);
    this.toolIsRunning = calls;
    const pauseMs = () => (calls ? 0 : this.toolIsRunning ? PAUSE_MS.duringTool : PAUSE_MS.usual);
    const plan = () => this.plan(guess, source, answer, generated);
    this.inference.computeAhead?.({ opening, pauseMs, plan }, guess.dropped.signal);
  }

  private async plan(
    guess: Guess,
    source: Source,
    answer: Answer,
    generated: number[],
  ): Promise<Generation | undefined> {
    const { vocabulary } = this.inference;
    const { prompt: asked, cacheSalt, adapterScales } = source.generation;
    const unknown = crypto.randomUUID();
    const next = nextConversation(source.conversation, answer, unknown);
    const headed = await this.planner.promptBefore(next, unknown, source.generation);
    if (!headed) return undefined;
    const prompt = withoutHeading(headed, vocabulary);
    // A reply's last token is never computed.
    const held = asked.tokens.concat(generated.slice(0, -1));
    const common = sharedStart(prompt.tokens, held);
    // If the reply renders as it was written, the next request simply continues it.
    if (common === Math.min(held.length, prompt.tokens.length)) return undefined;

    guess.expected = { tokens: prompt.tokens, enough: Math.ceil((common + prompt.tokens.length + 1) / 2) };
    if (!this.credit.spend(guess.client)) return undefined;
    const { landmarks } = new Outline(next, prompt, vocabulary);
    const sampling = { ...DEFAULT_SAMPLING, temperature: 0 };
    const ahead = { replaces: source.runId };
    return { prompt, landmarks, ahead, sampling, maxTokens: 1, cachePrompt: true, cacheSalt, adapterScales };
  }

  private drop(guess: Guess): void {
    this.guesses = this.guesses.filter((each) => each !== guess);
    guess.dropped.abort();
  }
}
