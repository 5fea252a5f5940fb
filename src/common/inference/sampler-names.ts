/** llama-server's letter for each sampler. */
const LETTERS = {
  e: "penalties",
  d: "dry",
  s: "top_n_sigma",
  k: "top_k",
  y: "typ_p",
  p: "top_p",
  m: "min_p",
  x: "xtc",
  t: "temperature",
  i: "infill",
} as const;

export type SamplerName = (typeof LETTERS)[keyof typeof LETTERS];

const SPELLINGS = new Map<string, SamplerName>([
  ...Object.entries(LETTERS),
  ...Object.values(LETTERS).map((name) => [name.replaceAll("_", ""), name] as const),
  ["nucleus", "top_p"],
  ["temp", "temperature"],
  ["typ", "typ_p"],
  ["typical", "typ_p"],
  ["typicalp", "typ_p"],
]);

/** Reads an order of samplers from names or letters. The caller puts the field's name before an error's text. */
export function samplerOrder(words: Iterable<string>): SamplerName[] {
  const order = [...words].map((word) => {
    const name = SPELLINGS.get(word.toLowerCase().replace(/[-_ ]/g, ""));
    if (name) return name;
    throw new Error(`names the sampler "${word.slice(0, 40)}": choose from ${Object.values(LETTERS).join(", ")}`);
  });
  const repeated = order.find((name, index) => order.indexOf(name) < index);
  if (repeated) throw new Error(`names ${repeated} twice`);
  return order;
}
