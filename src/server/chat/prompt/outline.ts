import type { Landmarks, Prompt } from "../../../common/inference/generation.ts";
import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import type { Conversation, Message, Place } from "../types.ts";
import { PromptText, type Stretch } from "./prompt-text.ts";
import { instructs } from "./turns.ts";

/** Each beginning costs a checkpoint in memory and on disk, so they are few, and at least this many tokens apart. */
const BEGINNINGS = { most: 8, apart: 256 };

/** A template closes a turn within this many tokens of its text. */
const CLOSING_TOKENS = 8;

/** Agents state today's date among their instructions, so tomorrow's prompt parts there. */
const DATE = /date\D{0,20}(\d{1,2}\D{1,3}){0,2}20\d\d/i;

/** A text of the conversation, and where the prompt has it. */
interface Passage extends Stretch {
  message: number;
  text: string;
}

/**
 * Where a conversation's messages and tools lie in its prompt. A template can write them in any way, so they are looked
 * for in the prompt's text. One that cannot be found only makes the answers less exact.
 */
export class Outline {
  private readonly text: PromptText;
  private readonly passages: Passage[] = [];

  constructor(
    private readonly conversation: Conversation,
    private readonly prompt: Prompt,
    private readonly vocabulary: Vocabulary,
  ) {
    this.text = new PromptText(prompt.tokens, vocabulary);
    for (const [message, { content }] of conversation.messages.entries()) {
      for (const part of content) {
        const text = part.kind === "text" ? part.text.trim() : "";
        const found = this.text.find(text, this.passages.at(-1)?.end ?? 0);
        if (found) this.passages.push({ ...found, message, text });
      }
    }
  }

  get landmarks(): Landmarks {
    const { messages, tools = [] } = this.conversation;
    const answered = messages.findIndex((message) => !precedesReply(message));
    const firstTurn = this.passages.filter(({ message }) => answered < 0 || message < answered);
    // The user's own words differ in each conversation, so nothing after them is shared.
    const asking = firstTurn.findLast(({ message }) => messages[message]?.role === "user");
    const opening = asking ? firstTurn.slice(0, firstTurn.indexOf(asking) + 1) : firstTurn;
    const places = opening.flatMap((each) => [
      each.start,
      ...this.dateIn(each),
      ...(each === asking ? [] : [each.end]),
    ]);
    // Without tools, a long first message is more likely a document than a project's notes.
    const shared = opening.findLast(({ message }) => tools.length > 0 || messages[message]?.role !== "user");
    return {
      shared: shared ? this.lengthBefore(shared.end) : 0,
      beginnings: spreadOut(places.map((offset) => this.lengthBefore(offset))),
      question: this.questionEnd(),
    };
  }

  /** The tool or else the message that a token belongs to. What a template writes before a text counts with that text. */
  placeOf(token: number): Place {
    const offset = this.text.offsetOf(token + 1) - 1;
    const next = this.passages.findIndex(({ end }) => offset < end);
    const [before, after] = [this.passages[(next < 0 ? this.passages.length : next) - 1], this.passages[next]];
    const { messages, origins } = this.conversation;
    const inGap = !after || offset < after.start;
    const tool = inGap ? this.toolAt(offset, before?.end ?? 0, after?.start ?? Infinity) : undefined;
    if (tool !== undefined) return { tool: origins?.tools?.[tool] ?? tool };
    // A message with no text, such as one of calls alone, lies in the gap between its neighbours.
    const following = Math.min((before?.message ?? -1) + 1, after?.message ?? messages.length - 1);
    const message = inGap ? following : after.message;
    return { message: origins?.messages[message] ?? message };
  }

  /** The tool whose entry holds `offset`, if the tools are listed between `start` and `end`. */
  private toolAt(offset: number, start: number, end: number): number | undefined {
    let [from, latest] = [start, -1];
    for (const [index, { name, description = "" }] of (this.conversation.tools ?? []).entries()) {
      const named = this.text.find(name, from);
      const described = named && (this.text.find(description.trim(), named.end) ?? named);
      // The name alone may be that of a call, or a word of another tool's description.
      if (!named || !described || described.end > end || (description && described === named)) {
        return latest < 0 ? undefined : index;
      }
      if (offset < this.text.lastBefore(name, described.start)) return Math.max(latest, 0);
      [from, latest] = [described.end, index];
    }
    return latest < 0 ? undefined : latest;
  }

  /** Where the user's last turn ends, with any instructions that were sent along after it. */
  private questionEnd(): number | undefined {
    const { messages } = this.conversation;
    const asked = messages.findLastIndex(({ role }) => role === "user");
    const answered = messages.findIndex((message, index) => index > asked && !precedesReply(message));
    const last = this.passages.findLast(({ message }) => message >= asked && (answered < 0 || message < answered));
    if (asked < 0 || !last) return undefined;
    const length = this.lengthBefore(last.end);
    const closing = this.prompt.tokens.slice(length, length + CLOSING_TOKENS);
    return length + closing.findIndex((token) => this.vocabulary.isEnd(token)) + 1;
  }

  private dateIn({ text, start, end }: Passage): number[] {
    const date = this.text.find(text.match(DATE)?.[0] ?? "", start);
    return date && date.end <= end ? [date.start] : [];
  }

  /** The tokens that do not depend on the text from `offset` on. The last one before it could merge with that text. */
  private lengthBefore(offset: number): number {
    return Math.max(0, this.text.tokenAt(offset) - 1);
  }
}

function precedesReply(message: Message): boolean {
  return message.role === "user" || instructs(message);
}

/** Of places that lie close together, the first is kept, since its checkpoint serves for the others too. */
function spreadOut(lengths: number[]): number[] {
  const kept: number[] = [];
  for (const length of lengths) if (length >= (kept.at(-1) ?? 0) + BEGINNINGS.apart) kept.push(length);
  return kept.slice(0, BEGINNINGS.most);
}
