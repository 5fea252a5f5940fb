import { Random } from "../../common/support/random.ts";
import { WORDS } from "../../models/synthetic/words.ts";

const SENTENCES = [
  "The # stood beside the # for % years, and nobody in the town could remember why.",
  "In the morning she carried the # down to the #, where her brother was already waiting.",
  "Item % on the list was the #, which had to be finished before the # arrived.",
  "When the # failed, the engineers measured the # again and wrote down the number %.",
  "He asked whether the # was older than the #, and the answer was that it was not.",
];

/** Seeded English with at least this many words. A model is sure of some tokens in it and unsure of others. */
export function passage(words: number, seed: string): string {
  const random = new Random(seed);
  const sentence = () =>
    (SENTENCES[random.below(SENTENCES.length)] ?? "")
      .replaceAll("#", () => WORDS[random.below(WORDS.length)] ?? "")
      .replaceAll("%", () => `${random.below(100)}`);
  return Array.from({ length: Math.ceil(words / 14) }, sentence).join(" ");
}
