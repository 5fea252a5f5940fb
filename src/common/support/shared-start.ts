/** How many tokens two lists have in common at their start. */
export function sharedStart(a: readonly number[], b: readonly number[]): number {
  const differing = a.findIndex((token, index) => token !== b[index]);
  return differing < 0 ? a.length : differing;
}
