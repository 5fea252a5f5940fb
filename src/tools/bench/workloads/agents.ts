import { sum } from "../statistics.ts";
import {
  type Figure,
  milliseconds,
  type Round,
  recomputed,
  seconds,
  type Trial,
  together,
  type Workload,
  waited,
} from "./workload.ts";

/** What each agent sends, in tokens. */
interface Conversation {
  firstPrompt: number;
  /** What each turn after the first adds. */
  added: number;
  reply: number;
  turns: number;
  /** Whether replies are left out of later prompts, as when a template drops reasoning. */
  dropReplies: boolean;
}

export type TeamOptions = Partial<Pick<Conversation, "turns" | "dropReplies">>;

const WARM_UP = { context: 2048, turns: 2 };

/** All agents begin each turn together, so that each turn can be timed separately. */
async function takeTurns({ client, fresh }: Trial, agents: number, conversation: Conversation): Promise<Round[]> {
  let prompts = Array.from({ length: agents }, () => fresh(conversation.firstPrompt));
  const turns: Round[] = [];
  while (turns.length < conversation.turns) {
    const turn = await together(client, prompts, conversation.reply);
    turns.push(turn);
    prompts = turn.replies.map(
      ({ text }, agent) => `${prompts[agent]}${conversation.dropReplies ? "" : text} ${fresh(conversation.added)}`,
    );
  }
  return turns;
}

function totalTime(turns: Round[]): number {
  return sum(turns.map((turn) => turn.wall));
}

/** The most tokens that any agent's turn recomputed, if the server reports its cached tokens. */
function mostRecomputed(turns: Round[]): Figure[] {
  const counts = turns.flatMap(({ replies }, index) =>
    replies.flatMap((reply, agent) => {
      const previous = turns[index - 1]?.replies[agent];
      return (previous && recomputed(previous, reply)) ?? [];
    }),
  );
  return counts.length > 0 ? [{ name: "recomputed", unit: "tokens", value: Math.max(...counts) }] : [];
}

/** A workload whose figures are the wall time, `ownFigures`, and the tokens that were computed again. */
function conversations(agents: number, conversation: Conversation, ownFigures: (turns: Round[]) => Figure[]): Workload {
  const { firstPrompt, added, reply, turns, dropReplies } = conversation;
  const shortPrompt = Math.min(firstPrompt, WARM_UP.context + added);
  // A reply that is sent back as text can tokenize to more tokens than were generated, so it gets twice the room.
  const replies = dropReplies ? reply : turns * 2 * reply;
  return {
    streams: agents,
    tokens: firstPrompt + (turns - 1) * added + replies,
    warmUp: (trial) => takeTurns(trial, agents, { ...conversation, firstPrompt: shortPrompt, turns: WARM_UP.turns }),
    async run(trial) {
      const taken = await takeTurns(trial, agents, conversation);
      return [seconds("wall time", totalTime(taken)), ...ownFigures(taken), ...mostRecomputed(taken)];
    },
  };
}

/** Concurrent agents, each with its own context of `length` tokens. Every turn adds to it, including the first. */
export function team(agents: number, length = 12_000, { turns = 4, dropReplies = false }: TeamOptions = {}): Workload {
  const added = 600;
  const conversation = { firstPrompt: length + added, added, reply: 128, turns, dropReplies };
  return conversations(agents, conversation, (taken) => [seconds("later turns", totalTime(taken.slice(1)))]);
}

/** One agent whose first prompt has `length` tokens, and whose replies are not sent back. */
export function solo(length = 16_000): Workload {
  return conversations(1, { firstPrompt: length, added: 800, reply: 160, turns: 4, dropReplies: true }, (taken) => {
    const waits = taken.flatMap(({ replies }) => replies.map(waited));
    return [
      milliseconds("last turn's first token", waits.at(-1) ?? 0),
      milliseconds("first turn's first token", waits[0] ?? 0),
    ];
  });
}
