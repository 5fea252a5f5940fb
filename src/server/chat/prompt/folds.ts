import { genericCall, genericResult } from "./generic-tools.ts";
import { instructs, type Turn } from "./turns.ts";

/**
 * A fold rewrites a conversation into a shape that more templates accept, and loses no text. It must not depend on what
 * a text says, because folds are chosen on a skeleton whose texts have been replaced. Nor may it let a later turn change
 * an earlier one, except by adding to its end, or the cached prompt would be lost.
 */
export type Fold = (turns: Turn[]) => Turn[];

const asUser = (text: string): Turn => ({ role: "user", text, calls: [] });

function mergeNeighbours(turns: Turn[], belongTogether: (first: Turn, second: Turn) => boolean): Turn[] {
  const join = (...texts: (string | undefined)[]) => texts.filter(Boolean).join("\n\n");
  const merged: Turn[] = [];
  for (const turn of turns) {
    const last = merged.at(-1);
    if (last && belongTogether(last, turn)) {
      const [text, reasoning] = [join(last.text, turn.text), join(last.reasoning, turn.reasoning)];
      merged[merged.length - 1] = { ...last, text, reasoning, calls: [...last.calls, ...turn.calls] };
    } else merged.push(turn);
  }
  return merged;
}

const mergeInstructions: Fold = (turns) => mergeNeighbours(turns, (a, b) => instructs(a) && instructs(b));

const mergeSameRole: Fold = (turns) => mergeNeighbours(turns, (a, b) => a.role === b.role && a.role !== "tool");

/** As a user's turn, a notice in the middle of a tool loop would make many templates drop the loop's reasoning. */
const noticesInResults: Fold = (turns) => mergeNeighbours(turns, (a, b) => a.role === "tool" && instructs(b));

const laterInstructionsAsUser: Fold = (turns) => {
  const first = turns.findIndex((turn) => !instructs(turn));
  return turns.map((turn, index) => (first >= 0 && index > first && instructs(turn) ? asUser(turn.text) : turn));
};

const instructionsAsUser: Fold = (turns) => turns.map((turn) => (instructs(turn) ? asUser(turn.text) : turn));

/** Mistral's templates take ids of nine letters and digits only. */
const shortenIds: Fold = (turns) => {
  const short = (id = "") => (/^[a-z\d]{9}$/i.test(id) ? id : Bun.hash(id).toString(36).padStart(9, "0").slice(-9));
  return turns.map((turn) => ({
    ...turn,
    calls: turn.calls.map((call) => ({ ...call, id: short(call.id) })),
    answers: turn.answers && { ...turn.answers, id: short(turn.answers.id) },
  }));
};

/** A client that trims its history can leave a result without its call. */
const strayResultsAsUser: Fold = (turns) => {
  let expected = false;
  return turns.map((turn) => {
    if (turn.role !== "tool") expected = turn.calls.length > 0;
    return turn.role === "tool" && !expected ? asUser(genericResult(turn.text)) : turn;
  });
};

const oneCallATurn: Fold = (turns) => {
  const moved = new Set<Turn>();
  return turns.flatMap((turn, index) => {
    if (turn.calls.length < 2) return moved.has(turn) ? [] : [turn];
    const results = turns.slice(index + 1, index + 1 + turn.calls.length);
    return turn.calls.flatMap((call, position): Turn[] => {
      const single = position === 0 ? { ...turn, calls: [call] } : { role: turn.role, text: "", calls: [call] };
      const result = results.find((each) => each.answers?.id === call.id && !moved.has(each));
      if (result) moved.add(result);
      return result ? [single, result] : [single];
    });
  });
};

const textBeforeCalls: Fold = (turns) =>
  turns.flatMap((turn) =>
    turn.calls.length > 0 && turn.text !== ""
      ? [
          { role: turn.role, text: turn.text, calls: [] },
          { ...turn, text: "" },
        ]
      : [turn],
  );

const promptEachTurn: Fold = (turns) =>
  turns.flatMap((turn, index) =>
    turn.role === "assistant" && turns[index - 1]?.role === "assistant" ? [asUser("Go on."), turn] : [turn],
  );

const answerResults: Fold = (turns) =>
  turns.flatMap((turn, index): Turn[] =>
    turn.role === "user" && turns[index - 1]?.role === "tool"
      ? [{ role: "assistant", text: "OK.", calls: [] }, turn]
      : [turn],
  );

const beginWithUser: Fold = (turns) => {
  const first = turns.findIndex((turn) => !instructs(turn));
  return turns[first]?.role === "user" ? turns : turns.toSpliced(first < 0 ? turns.length : first, 0, asUser(""));
};

/** Writes calls and results as text in the generic format. */
export const toolsAsText: Fold = (turns) => {
  const written = turns.map((turn): Turn => {
    if (turn.role === "tool") return { ...turn, text: genericResult(turn.text) };
    return { ...turn, text: [turn.text, ...turn.calls.map(genericCall)].filter(Boolean).join("\n"), calls: [] };
  });
  const grouped = mergeNeighbours(written, (a, b) => a.role === "tool" && b.role === "tool");
  return grouped.map((turn) => (turn.role === "tool" ? asUser(turn.text) : turn));
};

/** Every fold, from the one that changes least to the one that changes most. */
export const FOLDS_BY_COST: readonly Fold[] = [
  mergeInstructions,
  shortenIds,
  noticesInResults,
  laterInstructionsAsUser,
  strayResultsAsUser,
  mergeSameRole,
  oneCallATurn,
  beginWithUser,
  answerResults,
  textBeforeCalls,
  promptEachTurn,
  instructionsAsUser,
  toolsAsText,
];

/** The folds that leave an ordinary conversation as it is, and change only the pattern that each is named for. */
export const NARROW_FOLDS = FOLDS_BY_COST.filter((fold) => fold !== instructionsAsUser && fold !== toolsAsText);

/** The order in which chosen folds apply, so that none undoes another. */
const FOLDS_BY_ORDER: readonly Fold[] = [
  mergeInstructions,
  noticesInResults,
  laterInstructionsAsUser,
  instructionsAsUser,
  toolsAsText,
  strayResultsAsUser,
  mergeSameRole,
  oneCallATurn,
  textBeforeCalls,
  promptEachTurn,
  beginWithUser,
  answerResults,
  shortenIds,
];

export function applyFolds(turns: Turn[], folds: readonly Fold[]): Turn[] {
  return FOLDS_BY_ORDER.filter((fold) => folds.includes(fold)).reduce((folded, fold) => fold(folded), turns);
}
