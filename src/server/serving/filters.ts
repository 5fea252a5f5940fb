import { isObject, type JsonObject } from "../../common/support/json.ts";

/** Changes to the body of each request for a model. A key may be a path, such as `chat_template_kwargs.effort`. */
export interface Filters {
  strip: string[];
  set: JsonObject;
  /** Further fields to set, which depend on the name or alias that the request used. */
  setByName: Record<string, JsonObject>;
}

/** Applies the filters in place. They never touch `model`. */
export function applyFilters(body: JsonObject, name: string, { strip, set, setByName }: Filters): void {
  const byName = Object.hasOwn(setByName, name) ? setByName[name] : undefined;
  const changes = [
    ...strip.map((key) => [key, undefined] as const),
    ...Object.entries(set),
    ...Object.entries(byName ?? {}),
  ];
  for (const [key, value] of changes) if (key !== "model") change(body, key.split("."), structuredClone(value));
}

function change(holder: JsonObject, [key = "", ...deeper]: string[], value: unknown): void {
  if (deeper.length === 0) {
    if (value === undefined) delete holder[key];
    else holder[key] = value;
    return;
  }
  if (!isObject(holder[key]) && value !== undefined) holder[key] = {};
  const inner = holder[key];
  if (isObject(inner)) change(inner, deeper, value);
}
