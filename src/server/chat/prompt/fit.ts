import { applyFolds, FOLDS_BY_COST, type Fold } from "./folds.ts";
import type { Turn } from "./turns.ts";

/** The name of every tool in a skeleton. */
export const SAMPLE_NAME = "sample_tool";

/** A conversation with each text replaced by a witness: a unique word that shows whether a template kept that text. */
export interface Skeleton {
  turns: Turn[];
  witnesses: string[];
}

/** Renders turns, and gives `undefined` if the template throws. */
export type Render = (turns: Turn[]) => Promise<string | undefined>;

/** Templates drop old reasoning on purpose, so reasoning gets a witness only `withReasoning`. */
export function skeletonOf(turns: Turn[], withReasoning = false): Skeleton {
  const witnesses: string[] = [];
  const witness = () => {
    const word = `witness${witnesses.length}x`;
    witnesses.push(word);
    return word;
  };
  const ids = new Map<string, string>();
  const numbered = (id: string) => ids.getOrInsert(id, `call_${ids.size}`);
  const shaped = withoutRepeats(turns).map((turn) => ({
    role: turn.role,
    text: turn.text && witness(),
    reasoning: turn.reasoning && (withReasoning ? witness() : "thought"),
    calls: turn.calls.map(({ id }) => ({ id: numbered(id), name: SAMPLE_NAME, arguments: `{"input":"${witness()}"}` })),
    answers: turn.answers && {
      id: turn.answers.id && numbered(turn.answers.id),
      name: turn.answers.name && SAMPLE_NAME,
    },
  }));
  return { turns: shaped, witnesses };
}

/**
 * An agent's conversation repeats a few kinds of round, each an assistant's turn and what follows it. This keeps the
 * first and last rounds, and an example of each kind following another. The skeleton then stays short, and later
 * requests find its folds in the cache.
 */
function withoutRepeats(turns: Turn[]): Turn[] {
  const rounds: { turns: Turn[]; shape: string }[] = [];
  for (const turn of turns) {
    const last = turn.role === "assistant" ? undefined : rounds.at(-1);
    const round = last ?? { turns: [], shape: "" };
    if (!last) rounds.push(round);
    round.turns.push(turn);
    round.shape += `${[turn.role, turn.text !== "", Boolean(turn.reasoning), turn.calls.length]};`;
  }
  const successions = new Set<string>();
  const kept: typeof rounds = [];
  let lastNovel = 0;
  for (const round of rounds.slice(0, -1)) {
    const succession = `${kept.at(-1)?.shape}>${round.shape}`;
    if (!successions.has(succession)) lastNovel = kept.length;
    successions.add(succession);
    const twin = kept.findIndex(({ shape }, index) => index >= lastNovel && shape === round.shape);
    if (twin < 0) kept.push(round);
    else kept.length = twin + 1;
  }
  return [...kept, ...rounds.slice(-1)].flatMap((round) => round.turns);
}

/**
 * Adds to the `given` folds those of `choices` that a template needs in order to keep every text of the skeleton. If no
 * set of folds keeps everything, the one that loses least is returned.
 */
export async function neededFolds(
  skeleton: Skeleton,
  render: Render,
  given: readonly Fold[],
  choices = FOLDS_BY_COST,
): Promise<Fold[]> {
  const losses = new Map<string, number>();
  async function loss(folds: Fold[]): Promise<number> {
    const turns = applyFolds(skeleton.turns, [...given, ...folds]);
    const key = JSON.stringify(turns);
    const lost = losses.get(key) ?? countLost(skeleton, await render(turns));
    losses.set(key, lost);
    return lost;
  }

  // Some folds help only together, so add them until nothing is lost, then take away those that were not needed.
  let best: Fold[] = [];
  for (let count = 1; count <= choices.length && (await loss(best)) > 0; count++) {
    const folds = choices.slice(0, count);
    if ((await loss(folds)) < (await loss(best))) best = folds;
  }
  for (const fold of best.toReversed()) {
    const fewer = best.filter((each) => each !== fold);
    if ((await loss(fewer)) <= (await loss(best))) best = fewer;
  }
  return [...given, ...best];
}

function countLost({ witnesses }: Skeleton, prompt: string | undefined): number {
  if (prompt === undefined) return Number.POSITIVE_INFINITY;
  const kept = new Set(prompt.match(/witness\d+x/g));
  return witnesses.filter((witness) => !kept.has(witness)).length;
}
