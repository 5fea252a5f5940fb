import { applyFolds, FOLDS_BY_COST, type Fold } from "./folds.ts";
import type { Turn } from "./turns.ts";

/** The name of every tool in a skeleton. */
export const SAMPLE_NAME = "sample_tool";

/** A conversation's shape: each text is replaced by a witness, a word that shows whether a template kept it. */
export interface Skeleton {
  turns: Turn[];
  witnesses: string[];
}

export function skeletonOf(turns: Turn[]): Skeleton {
  const witnesses: string[] = [];
  const witness = () => {
    witnesses.push(`witness${witnesses.length}x`);
    return `witness${witnesses.length - 1}x`;
  };
  const ids = new Map<string | undefined, string>();
  const numbered = (id?: string) => ids.get(id) ?? `${ids.set(id, `call_${ids.size}`).get(id)}`;
  const shaped = turns.map((turn) => ({
    role: turn.role,
    text: turn.text && witness(),
    // Templates drop old reasoning on purpose, so it needs no witness.
    reasoning: turn.reasoning && "thought",
    calls: turn.calls.map(({ id }) => ({ id: numbered(id), name: SAMPLE_NAME, arguments: `{"input":"${witness()}"}` })),
    answers: turn.answers && {
      id: turn.answers.id && numbered(turn.answers.id),
      name: turn.answers.name && SAMPLE_NAME,
    },
  }));
  return { turns: shaped, witnesses };
}

/**
 * The folds that a template needs to keep all of a conversation, found by trying it on the skeleton. `render`
 * gives undefined where the template throws. Where no folds keep everything, the result keeps the most.
 */
export async function neededFolds(
  skeleton: Skeleton,
  render: (turns: Turn[]) => Promise<string | undefined>,
): Promise<Fold[]> {
  const losses = new Map<string, number>();
  async function loss(folds: Fold[]): Promise<number> {
    const turns = applyFolds(skeleton.turns, folds);
    const key = JSON.stringify(turns);
    const lost = losses.get(key) ?? countLost(skeleton, await render(turns));
    losses.set(key, lost);
    return lost;
  }

  // Some folds help only together, so add them until nothing is lost, then take away those that were not needed.
  let best: Fold[] = [];
  for (let count = 1; count <= FOLDS_BY_COST.length && (await loss(best)) > 0; count++) {
    const folds = FOLDS_BY_COST.slice(0, count);
    if ((await loss(folds)) < (await loss(best))) best = folds;
  }
  for (const fold of best.toReversed()) {
    const fewer = best.filter((each) => each !== fold);
    if ((await loss(fewer)) <= (await loss(best))) best = fewer;
  }
  return best;
}

function countLost({ witnesses }: Skeleton, prompt: string | undefined): number {
  if (prompt === undefined) return Number.POSITIVE_INFINITY;
  const kept = new Set(prompt.match(/witness\d+x/g));
  return witnesses.filter((witness) => !kept.has(witness)).length;
}
