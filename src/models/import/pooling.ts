import { Type } from "@sinclair/typebox";
import type { Checkpoint } from "./checkpoint.ts";
import type { Keys } from "./keys.ts";

const Modules = Type.Array(Type.Object({ type: Type.String(), path: Type.String() }));

/** llama.cpp's number for each of the names that `sentence-transformers` has used. */
const POOLING_TYPES: Record<string, number> = { mean: 1, mean_tokens: 1, cls: 2, cls_token: 2, lasttoken: 3 };

/** The pooling key of a `sentence-transformers` model, without the architecture's prefix. Other models have none. */
export async function convertPooling(checkpoint: Checkpoint): Promise<Keys> {
  const modules = (await checkpoint.optionalJson("modules.json", Modules)) ?? [];
  const extra = modules.find(({ type }) => !/(Transformer|Pooling|Normalize)$/.test(type));
  if (extra) throw checkpoint.unknown(`its module ${extra.type}`);
  const pooling = modules.find(({ type }) => type.endsWith("Pooling"));
  if (!pooling) return {};

  const config = await checkpoint.json(`${pooling.path}/config.json`, Type.Record(Type.String(), Type.Unknown()));
  const flagged = Object.keys(config).filter((key) => key.startsWith("pooling_mode_") && config[key] === true);
  const mode = flagged.map((key) => key.slice("pooling_mode_".length)).join(" and ") || `${config.pooling_mode}`;
  const type = POOLING_TYPES[mode];
  if (!type) throw checkpoint.unknown(`its pooling by ${mode}`);
  return { pooling_type: type };
}
