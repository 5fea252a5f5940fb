// Users' JSON as they wrote it. `JSON.parse` rounds numbers and moves keys such as "2" to the front, so here a number
// that would change is a `JSON.rawJSON`, and an object whose keys would move is a proxy. `JSON.stringify` and
// `Object.entries` respect both. A spread or `Object.fromEntries` loses the order: use `orderedObject`.

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);
}

/** A number's spelling, or undefined for any other value. */
export function numberText(value: unknown): string | undefined {
  if (JSON.isRawJSON(value)) return value.rawJSON;
  return typeof value === "number" ? `${value}` : undefined;
}

/** `Object.fromEntries`, keeping the order. */
export function orderedObject(entries: [string, unknown][]): JsonObject {
  const keys = entries.map(([key]) => key);
  return withKeyOrder(Object.fromEntries(entries), keys);
}

export function withKeyOrder(object: JsonObject, keys: string[]): JsonObject {
  if (!keys.some((key) => /^\d+$/.test(key))) return object;
  const order = [...new Set(keys)];
  return new Proxy(object, { ownKeys: () => order });
}

/** A copy of `value` in which `change` has been given each key, and each value that holds no other. */
export function mapLeaves(value: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, change));
  if (!isObject(value)) return change(value);
  return orderedObject(Object.entries(value).map(([key, each]) => [`${change(key)}`, mapLeaves(each, change)]));
}
