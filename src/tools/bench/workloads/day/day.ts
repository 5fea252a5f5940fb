import { setTimeout as sleep } from "node:timers/promises";
import { sharedStart } from "../../../../common/support/shared-start.ts";
import { type Client, now } from "../../client.ts";
import { sum } from "../../statistics.ts";
import { type Figure, seconds, type Trial, type Workload } from "../workload.ts";
import { type Agent, agentsOf, type Words } from "./agents.ts";
import { CHAT, type Ending, type Session } from "./dialects.ts";

export interface DayOptions {
  /** A pause ends once the server has had no slot at work for this long. */
  idleSeconds?: number;
}

/** In tokens at the day's full size. */
const SIZES = { reasoning: 100, result: 1700, longest: 30_000 };
const QUESTION_TOKENS = 20;
const LOOP_STEPS = 6;

/** A long, a middling and a short prompt, since each may take other kernels. */
const WARM_UP_PROMPTS = [2600, 200, 30];

/** The time that a user takes to read an answer and write again. */
const PAUSE_SECONDS = 60;

const IDLE_SECONDS = 2;
const POLL_MS = 25;

/** The break before the restart lasts this many times `idleSeconds`, since no route says when prompts are on disk. */
const NIGHT = 10;

/** The script supplies a step's reasoning and call, so that every model and server gets the same prompts. */
const STEP: Ending = { tokens: 1 };

/** An answer is the model's own, and has to end before its limit, as a real one does. */
const ANSWER: Ending = { tokens: 32, stop: [..."aeiou "] };

interface Sent {
  session: Session;
  kind: "follow-up" | "other";
  wait: number;
  computed: number;
}

/** Three coding agents through a day and the next morning, one request at a time. */
class Day {
  readonly sent: Sent[] = [];
  private readonly words: Words;
  private steps = 0;

  constructor(
    private readonly trial: Trial,
    scale: number,
    private readonly idleSeconds: number,
  ) {
    this.words = (count) => trial.fresh(Math.ceil(count * scale));
  }

  /** Returns how many requests came before the restart. */
  async play(): Promise<number> {
    const worked: { agent: Agent; session: Session }[] = [];
    for (const agent of agentsOf(this.words)) worked.push({ agent, session: await this.work(agent) });
    await sleep(1000 * NIGHT * this.idleSeconds);
    const yesterday = this.sent.length;
    await this.trial.server.restart();
    for (const { agent, session } of worked) {
      await this.answer(agent, this.asking(session), "follow-up");
      await this.answer(agent, agent.begin(this.question(), "2030-01-02"));
    }
    return yesterday;
  }

  /** A task with a long tool loop, a follow-up with a short one, and a question in a new conversation. */
  private async work(agent: Agent): Promise<Session> {
    const session = agent.begin(this.question(), "2030-01-01");
    for (let step = 1; step <= LOOP_STEPS; step++) {
      await this.step(agent, session);
      if (agent.notice && step === LOOP_STEPS / 2) session.entries.push(agent.notice);
    }
    await this.answer(agent, session);
    await this.pause();

    if (agent.reminder) session.entries.push(agent.reminder);
    await this.step(agent, this.asking(session), agent.reminder ? "other" : "follow-up");
    if (agent.delegate) await this.answer(agent, agent.delegate(this.question()));
    await this.answer(agent, session);
    await this.pause();

    await this.answer(agent, agent.begin(this.question(), "2030-01-01"));
    return session;
  }

  private question(): string {
    return this.trial.fresh(QUESTION_TOKENS);
  }

  private asking(session: Session): Session {
    session.entries.push({ kind: "user", parts: [this.question()] });
    return session;
  }

  private async step(agent: Agent, session: Session, kind?: Sent["kind"]): Promise<void> {
    await this.send(agent, session, STEP, kind);
    const texts = { reasoning: this.words(SIZES.reasoning), result: this.words(SIZES.result) };
    session.entries.push({ kind: "step", id: `call_${this.steps++}`, tool: "tool_0", ...texts });
  }

  private async answer(agent: Agent, session: Session, kind?: Sent["kind"]): Promise<void> {
    session.entries.push({ kind: "answer", text: await this.send(agent, session, ANSWER, kind) });
  }

  private async send({ dialect }: Agent, session: Session, ending: Ending, kind: Sent["kind"] = "other") {
    const body = { ...dialect.body(session, ending), stop_scope: "all", seed: 1 };
    const start = now();
    const { text, promptTokens, cachedTokens } = dialect.read(await this.trial.client.ask(dialect.route, body));
    const copy = { ...session, entries: [...session.entries] };
    this.sent.push({ session: copy, kind, wait: now() - start, computed: promptTokens - cachedTokens });
    return text;
  }

  private async pause(): Promise<void> {
    const start = now();
    for (let busyAt = start; now() - start < PAUSE_SECONDS; await sleep(POLL_MS)) {
      if (await this.trial.client.isBusy()) busyAt = now();
      else if (now() - busyAt >= this.idleSeconds) return;
    }
  }
}

/** The tokens of each prompt after the longest start that it shares with an earlier one, if the server can tell. */
async function neverSent(client: Client, sent: Sent[]): Promise<Figure[]> {
  const earlier: number[][] = [];
  let value = 0;
  for (const { session } of sent) {
    const prompt = await client.render(CHAT.body(session, STEP));
    const tokens = prompt && (await client.tokenize(prompt));
    if (!tokens) return [];
    value += tokens.length - Math.max(0, ...earlier.map((each) => sharedStart(tokens, each)));
    earlier.push(tokens);
  }
  return [{ name: "in no earlier prompt", unit: "tokens", value }];
}

/** A working day whose texts have `percent` of their usual lengths. */
export function day(percent = 100, { idleSeconds = IDLE_SECONDS }: DayOptions = {}): Workload {
  const scale = percent / 100;
  return {
    streams: 4,
    // The template's own text, around each tool and message, does not shrink with the scale.
    tokens: Math.ceil(SIZES.longest * scale) + 8192,
    async warmUp({ client, fresh }) {
      for (const length of WARM_UP_PROMPTS) await client.complete(fresh(length), 4);
    },
    async run(trial) {
      const played = new Day(trial, scale, idleSeconds);
      const yesterday = await played.play();
      const { sent } = played;
      const followUps = sent.filter(({ kind }) => kind === "follow-up");
      const waitOf = (some: Sent[]) => sum(some.map(({ wait }) => wait));
      return [
        seconds("total wait", waitOf(sent)),
        seconds("wait for follow-ups", waitOf(followUps)),
        seconds("wait after the restart", waitOf(sent.slice(yesterday))),
        { name: "computed while waiting", unit: "tokens", value: sum(sent.map(({ computed }) => computed)) },
        ...(await neverSent(trial.client, sent)),
        { name: "most for a follow-up", unit: "tokens", value: Math.max(...followUps.map(({ computed }) => computed)) },
      ];
    },
  };
}
