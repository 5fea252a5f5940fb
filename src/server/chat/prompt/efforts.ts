const EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"];

/** A template that treats one of these as it treats any word has it as its default, and so does know it. */
const USUAL = ["low", "medium", "high"];

/**
 * The effort nearest to `wanted` that a template knows, and of two the higher. `render` gives the template's prompt at
 * an effort, or nothing if it throws.
 */
export async function nearestEffort(
  wanted: string,
  render: (effort: string) => Promise<string | undefined>,
): Promise<string> {
  const place = EFFORTS.indexOf(wanted);
  if (place < 0) return wanted;
  const distance = (effort: string) => Math.abs(EFFORTS.indexOf(effort) - place);
  const ignored = await render("unknown");
  for (const effort of EFFORTS.toReversed().sort((a, b) => distance(a) - distance(b))) {
    const prompt = await render(effort);
    if (prompt !== undefined && (prompt !== ignored || USUAL.includes(effort))) return effort;
  }
  return wanted;
}
