/** "did you mean X?" for the first of the candidates nearest to a misspelt or cut-off word, if any is near enough. */
export function suggestion(word: string, candidates: readonly string[]): string | undefined {
  const bare = (text: string) => text.replace(/^-+/, "").toLowerCase();
  const typed = bare(word).slice(0, 200);
  const distanceTo = (text: string) =>
    typed.length >= 3 && text !== typed && text.startsWith(typed) ? 0.5 : editDistance(typed, text);
  const [best] = candidates
    .map((candidate) => ({ candidate, distance: distanceTo(bare(candidate)) }))
    .filter(({ distance }) => distance <= Math.floor(typed.length / 3))
    .sort((a, b) => a.distance - b.distance);
  return best && `did you mean ${best.candidate}?`;
}

/** Levenshtein's distance, with two swapped letters counted as one edit. */
function editDistance(a: string, b: string): number {
  const rows: number[][] = [];
  const at = (i: number, j: number) => (i === 0 || j === 0 ? i + j : (rows[i]?.[j] ?? Infinity));
  for (let i = 1; i <= a.length; i++) {
    const row: number[] = [];
    rows[i] = row;
    for (let j = 1; j <= b.length; j++) {
      const swapped = i > 1 && j > 1 && a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1];
      const replaced = at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]);
      row[j] = Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replaced, swapped ? at(i - 2, j - 2) + 1 : Infinity);
    }
  }
  return at(a.length, b.length);
}
