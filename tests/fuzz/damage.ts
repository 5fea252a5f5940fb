import type { Random } from "../../src/common/support/random.ts";

/** Numbers at which a length, a count or a type goes wrong. */
const EDGES = [
  0,
  1,
  2,
  3,
  5,
  8,
  9,
  127,
  128,
  255,
  65_535,
  ...[24, 26, 27, 28, 30, 31, 32, 53].map((bits) => 2 ** bits),
];

const NESTED = 100_000;
const JSON_VALUES = [
  ...EDGES.flatMap((edge) => [`${edge}`, `${edge - 1}`]),
  ...["0.5", "-1e300", "1e999", "null", "true", "[]", "{}", "[null]", '{"toString":0}', '{"__proto__":{"a":1}}'],
  ...["", "constructor", "__proto__", "length", "\0", "\ud800", "'", "..", "a".repeat(5000)].map((text) =>
    JSON.stringify(text),
  ),
  "[".repeat(NESTED) + "]".repeat(NESTED),
  `${'{"a":'.repeat(NESTED)}0${"}".repeat(NESTED)}`,
];

export function pick<T>(random: Random, choices: readonly T[]): T {
  return choices[random.below(choices.length)];
}

/** One fault of a disk or a download, or an extreme number, in the first `span` bytes. */
export function damageBytes(random: Random, file: Buffer, span = file.length): Buffer {
  const at = random.below(Math.min(span, file.length));
  const [before, after] = [file.subarray(0, at), file.subarray(at)];
  const over = (bytes: Uint8Array) => Buffer.concat([before, bytes, after.subarray(bytes.length)]);
  const edge = BigInt(pick(random, EDGES) - random.below(2));
  const number = Buffer.from(BigInt64Array.of(edge).buffer);
  return pick(random, [
    () => over(Uint8Array.of(file[at] ^ (1 << random.below(8)))),
    () => over(number.subarray(0, 4)),
    () => over(number),
    () => over(Buffer.alloc(pick(random, [16, 512, 200_000]), pick(random, [0, 0xff]))),
    () => Buffer.concat([before, after.subarray(1 + random.below(16))]),
    () => Buffer.concat([before, after.subarray(0, random.below(64)), after]),
    () => before,
  ])();
}

/** Still JSON, but with one value replaced or removed, or one key renamed. */
export function damageJson(random: Random, text: string): string {
  const HOLE = "\u0001hole";
  const root = { value: JSON.parse(text) };
  let [parent, key]: [Record<string, unknown>, string] = [root, "value"];
  // By descent, so that a table of tokens is no likelier than the setting beside it.
  while (Object.keys(parent[key] ?? {}).length > 0 && typeof parent[key] === "object" && random.below(8) > 0) {
    parent = parent[key] as typeof parent;
    key = pick(random, Object.keys(parent));
  }
  const value = parent[key];
  const kind = parent === root ? 2 : random.below(8);
  if (kind < 2) delete parent[key];
  else parent[key] = HOLE;
  if (kind === 0) parent[pick(random, ["constructor", "constructor.weight", "", "-1", `${key}0`])] = value;
  return JSON.stringify(root.value).replace(JSON.stringify(HOLE), () => pick(random, JSON_VALUES));
}

/** Damages a file in the way that reaches furthest into its kind of parser. */
export function damage(random: Random, name: string, file: Buffer): Buffer {
  const keepsSyntax = random.below(4) > 0;
  if (name.endsWith(".json") && keepsSyntax) return Buffer.from(damageJson(random, file.toString()));
  if (!name.endsWith(".safetensors")) return damageBytes(random, file);
  const end = 8 + file.readUInt32LE();
  if (!keepsSyntax) return damageBytes(random, file, pick(random, [8, end]));
  const header = Buffer.from(damageJson(random, file.toString("utf8", 8, end)));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header, file.subarray(end)]);
}
