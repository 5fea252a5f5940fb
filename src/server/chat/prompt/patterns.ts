import { neededFolds, type Render, skeletonOf } from "./fit.ts";
import { FOLDS_BY_COST, type Fold, NARROW_FOLDS, toolsAsText } from "./folds.ts";
import type { Turn } from "./turns.ts";

const say = (role: Turn["role"]): Turn => ({ role, text: "Text.", calls: [] });
const [SYSTEM, DEVELOPER, USER, ANSWER] = [say("system"), say("developer"), say("user"), say("assistant")];

/** The assistant's calls, and a result for each. */
function round(ids: string[], text = ""): Turn[] {
  const calls = ids.map((id) => ({ id, name: "tool", arguments: "{}" }));
  const results = ids.map((id): Turn => ({ ...say("tool"), answers: { id, name: "tool" } }));
  return [{ role: "assistant", text, reasoning: "Thought.", calls }, ...results];
}

const CHAT = [SYSTEM, USER, ANSWER, USER];
const LOOP = [SYSTEM, USER, ...round(["a"]), ...round(["b"])];

/** What clients send that some templates refuse, or drop text from. */
const PATTERNS: Turn[][] = [
  [SYSTEM, DEVELOPER, DEVELOPER, USER],
  [SYSTEM, USER, USER],
  [SYSTEM, USER, DEVELOPER, ANSWER, SYSTEM, USER],
  [SYSTEM, ANSWER, USER],
  [SYSTEM, USER, ANSWER, ANSWER, USER],
];

const TOOL_PATTERNS: Turn[][] = [
  [...LOOP, ANSWER, USER, ...round(["c"])],
  [SYSTEM, USER, ...round(["a", "b"]), ANSWER, USER],
  [SYSTEM, USER, ...round(["a"], "Text."), ...round(["b"], "Text."), ANSWER, USER],
  [SYSTEM, USER, ANSWER, ...round(["a"])],
  [...LOOP, USER],
];

/** This has to keep its reasoning too. */
const NOTICES = [...LOOP, SYSTEM, ...round(["c"]), DEVELOPER];

/** A template that writes no calls may be given them in a better form than plain text, so that fold is not tried. */
const WIDE_FOLDS = FOLDS_BY_COST.filter((fold) => fold !== toolsAsText);

/**
 * The folds that a template gets in every conversation, found by trying each pattern on it. Only an ordinary
 * conversation can earn a fold that changes all others too.
 */
export async function templateFolds(render: Render, hasTools: boolean): Promise<Fold[]> {
  const trials = [
    { skeleton: skeletonOf(CHAT), choices: WIDE_FOLDS },
    { skeleton: skeletonOf(LOOP), choices: hasTools ? WIDE_FOLDS : NARROW_FOLDS },
    { skeleton: skeletonOf(NOTICES, true), choices: NARROW_FOLDS },
    ...[...PATTERNS, ...TOOL_PATTERNS].map((turns) => ({ skeleton: skeletonOf(turns), choices: NARROW_FOLDS })),
  ];
  let folds: Fold[] = [];
  for (const { skeleton, choices } of trials) folds = await neededFolds(skeleton, render, folds, choices);
  return folds;
}
