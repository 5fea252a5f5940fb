import editDistance from "leven";

/** "did you mean X?" for the first of the candidates nearest to a misspelt or cut-off word, if any is near enough. */
export function suggestion(word: string, candidates: readonly string[]): string | undefined {
  const bare = (text: string) => text.replace(/^-+/, "").toLowerCase();
  const typed = bare(word).slice(0, 200);
  const distanceTo = (text: string) =>
    typed.length >= 3 && text !== typed && text.startsWith(typed) ? 0.5 : editDistance(typed, text);
  const [best] = candidates
    .map((candidate) => ({ candidate, distance: distanceTo(bare(candidate)) }))
    // Rounded up, since two swapped letters count as two edits.
    .filter(({ distance }) => distance <= Math.ceil(typed.length / 3))
    .sort((a, b) => a.distance - b.distance);
  return best && `did you mean ${best.candidate}?`;
}
