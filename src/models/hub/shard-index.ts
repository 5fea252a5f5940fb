import { readFileSync } from "node:fs";
import { attempt } from "../../common/support/attempt.ts";
import { isObject } from "../../common/support/json.ts";

/** The file in which a sharded checkpoint says which shard holds each tensor. */
export const SHARD_INDEX = "model.safetensors.index.json";

/** The shards that the index at `path` names. Nothing if it is missing or damaged, which the import then reports. */
export function indexedShards(path: string): string[] | undefined {
  const map: unknown = attempt(() => JSON.parse(readFileSync(path, "utf8")).weight_map);
  const shards = isObject(map) ? [...new Set(Object.values(map).map(String))] : [];
  return shards.length > 0 ? shards : undefined;
}
