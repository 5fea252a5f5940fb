import { LRUCache } from "lru-cache";
import { contentKey } from "../../../common/support/hash.ts";
import type { Conversation } from "../types.ts";

/**
 * Every guess is a debt until a request matches one, which clears them all. A guess that the conversation's next request
 * contradicts costs more than one whose conversation merely ended. So work ahead stops after two wrong guesses in a
 * row, or eight that nobody followed up.
 */
const DEBT = { guess: 1, wrong: 3, most: 8 };

const CLIENTS_KEPT = 1024;

/** Enough of the instructions to tell programs apart, without the date or the folder that they state further on. */
const INSTRUCTION_CHARACTERS = 200;

/** Which clients' next requests are worth computing ahead. */
export class Credit {
  private readonly debts = new LRUCache<string, number>({ max: CLIENTS_KEPT });

  /** Notes a guess, and returns whether it is to be computed. One that is not can still prove right. */
  spend(client: string): boolean {
    return this.charge(client, DEBT.guess) < DEBT.most;
  }

  settle(client: string, right: boolean): void {
    if (right) this.debts.delete(client);
    else this.charge(client, DEBT.wrong);
  }

  /** Returns the debt as it was before. */
  private charge(client: string, amount: number): number {
    const debt = this.debts.get(client) ?? 0;
    this.debts.set(client, debt + amount);
    return debt;
  }
}

/** A client is known by its salt, tools and instructions. Its tool steps and its questions are judged apart. */
export function clientOf({ messages: [first], tools = [] }: Conversation, calls: boolean, salt?: string): string {
  const [part] = first?.role === "user" ? [] : (first?.content ?? []);
  const instructions = part?.kind === "text" ? part.text.slice(0, INSTRUCTION_CHARACTERS) : "";
  return contentKey(JSON.stringify([salt, calls, instructions, tools.map(({ name }) => name)]));
}
