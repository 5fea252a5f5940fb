import { isObject, type JsonObject } from "../../common/support/json.ts";

/**
 * Changes to the body of each request for a model. A key may be a path, such as `chat_template_kwargs.effort`. One that
 * ends in `?` is set only if the client has not sent it, or if it was stripped.
 */
export interface Filters {
  strip: string[];
  set: JsonObject;
  /** Further fields to set, which depend on the name or alias that the request used. */
  setByName: Record<string, JsonObject>;
}

/** Applies the filters in place. They never touch `model`. */
export function applyFilters(body: JsonObject, name: string, { strip, set, setByName }: Filters): void {
  const byName = Object.hasOwn(setByName, name) ? setByName[name] : undefined;
  for (const key of strip) if (key !== "model") change(body, key.split("."), undefined);
  const changes = [set, byName ?? {}].flatMap((fields) => {
    const unsent = (key: string) => !Object.hasOwn(fields, key) && !holds(body, key.split("."));
    return Object.entries(fields).flatMap(([written, value]) => {
      const key = written.replace(/\?$/, "");
      return key !== "model" && (key === written || unsent(key)) ? { key, value } : [];
    });
  });
  for (const { key, value } of changes) change(body, key.split("."), structuredClone(value));
}

function holds(holder: unknown, [key, ...deeper]: string[]): boolean {
  return key === undefined || (isObject(holder) && Object.hasOwn(holder, key) && holds(holder[key], deeper));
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
