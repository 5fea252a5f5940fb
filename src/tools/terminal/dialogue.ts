import type { Chat, Finish, Message, Usage } from "../../server/chat/types.ts";
import type { Screen } from "./screen.ts";

export interface Ending {
  finish: Finish;
  usage: Usage;
}

/** A conversation whose replies stream to the screen. */
export class Dialogue {
  private turns: Message[] = [];

  constructor(
    private readonly chat: Pick<Chat, "reply">,
    private readonly screen: Screen,
  ) {}

  /** Gives nothing when `signal` stopped the reply. What was shown of it is remembered; a turn with no reply is not. */
  async say(text: string, signal: AbortSignal): Promise<Ending | undefined> {
    const question: Message = { role: "user", content: [{ kind: "text", text }] };
    const messages = [...this.turns, question];
    let answer = "";
    let reasoning = "";
    let ending: Ending | undefined;
    try {
      for await (const event of await this.chat.reply({ input: { kind: "chat", messages }, sampling: {} }, signal)) {
        if (signal.aborted) break;
        if (event.type === "finish") ending = event;
        else if (event.type === "content") {
          answer += event.text;
          this.screen.answer(event.text);
        } else if (event.type === "reasoning") {
          reasoning += event.text;
          this.screen.reasoning(event.text);
        }
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.screen.endLine();
      const reply: Message = {
        role: "assistant",
        content: [{ kind: "text", text: answer }],
        reasoning: reasoning || undefined,
      };
      if (answer || reasoning) this.turns.push(question, reply);
    }
    return ending;
  }

  forget(): void {
    this.turns = [];
  }
}
