import { KindGuard, type TSchema } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { messageOf, UserError } from "../../support/errors.ts";
import { isObject, type JsonObject } from "../../support/json.ts";
import { schemaFault, withoutNulls } from "../../support/user-file.ts";
import { readUserText } from "../../support/user-text.ts";
import { expand } from "./macros.ts";
import { SwapConfig } from "./schema.ts";

/** llama-swap's `config.yaml` with its macros filled in, and the paths of the fields in it that have no effect here. */
export function readSwapFile(file: string): { config: SwapConfig; ignored: string[] } {
  const text = readUserText(file);
  try {
    const written = withoutNulls(Bun.YAML.parse(text));
    if (!isObject(written)) throw new UserError("it holds no settings");
    const config = Value.Convert(SwapConfig, withMacros(written));
    if (!Value.Check(SwapConfig, config)) throw new UserError(schemaFault(SwapConfig, config).cause);
    return { config, ignored: unknownFields(SwapConfig, config) };
  } catch (error) {
    throw new UserError(`${file}: ${messageOf(error)}`);
  }
}

function withMacros({ macros, models, ...rest }: JsonObject): JsonObject {
  const shared = isObject(macros) ? macros : {};
  const expandModel = ([id, model]: [string, unknown]) => {
    const { macros: own, ...fields } = isObject(model) ? model : {};
    return [id, expand(fields, { ...shared, ...(isObject(own) && own), MODEL_ID: id }, `models.${id}`)];
  };
  return {
    ...Object.fromEntries(Object.entries(rest).map(([key, value]) => [key, expand(value, shared, key)])),
    ...(models !== undefined && {
      models: isObject(models) ? Object.fromEntries(Object.entries(models).map(expandModel)) : models,
    }),
  };
}

function unknownFields(schema: TSchema, value: unknown, path = ""): string[] {
  if (!isObject(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const known = KindGuard.IsRecord(schema) ? Object.values(schema.patternProperties)[0] : schema.properties?.[key];
    if (known) return unknownFields(known, inner, `${path}${key}.`);
    return KindGuard.IsObject(schema) ? [path + key] : [];
  });
}
