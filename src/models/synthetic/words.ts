import type { Random } from "../../common/support/random.ts";

/** With a space before it, each of these words is one token in common vocabularies. */
export const WORDS =
  "river stone market engine paper window garden signal copper winter ladder orange silver forest".split(" ");

/** Text of about `count` tokens. */
export function randomWords(count: number, random: Random): string {
  return Array.from({ length: count }, () => WORDS[random.below(WORDS.length)]).join(" ");
}
