import { KindGuard, type TSchema } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import editDistance from "leven";
import { messageOf, UserError } from "../../../common/support/errors.ts";
import type { JsonObject } from "../../../common/support/json.ts";
import type { Secrets } from "../../../common/support/secrets.ts";
import { schemaFault } from "../../../common/support/user-file.ts";
import { readUserText } from "../../../common/support/user-text.ts";
import { Macros } from "./macros.ts";
import { SwapConfig } from "./schema.ts";
import { FieldFault, fieldOf, isMapping, typed, YamlFile } from "./yaml.ts";

const KEY_FIELDS = ["apiKeys", "adminKeys"];

export interface SwapFile {
  /** With its macros filled in. */
  config: SwapConfig;
  /** The paths of the fields that have no effect here. */
  ignored: string[];
  /** What it took from the environment. */
  variables: Secrets;
}

/**
 * Reads llama-swap's `config.yaml` and passes it to `use`. A `FieldFault` that `use` throws is given the file's name
 * and line.
 */
export function readSwapFile<Result>(file: string, use: (read: SwapFile) => Result): Result {
  const text = readUserText(file);
  let yaml: YamlFile | undefined;
  try {
    yaml = new YamlFile(file, text);
    return use(settingsOf(withoutNulls(yaml.value)));
  } catch (error) {
    if (error instanceof FieldFault && yaml) throw yaml.faultOf(error);
    throw error instanceof UserError ? error : new UserError(`${file}: ${messageOf(error)}`);
  }
}

/** An empty field is one that is not set. But a request's field can be set to null, and a null pin turns its name off. */
function withoutNulls(value: unknown, holder?: string): unknown {
  if (Array.isArray(value)) return value.map((each) => withoutNulls(each));
  if (!isMapping(value) || holder === "setParams" || holder === "setParamsByID") return value;
  const fields = Object.entries(value).map(([key, field]) => [
    key,
    holder === "pins" ? (field ?? "") : withoutNulls(field, key),
  ]);
  return Object.fromEntries(fields.filter(([, field]) => field !== null));
}

function settingsOf(written: unknown): SwapFile {
  if (!isMapping(written)) throw new FieldFault([], "it holds no settings");
  const macros = new Macros();
  const config = typed(SwapConfig, withMacros(written, macros));
  const unknown = unknownFields(SwapConfig, config);
  for (const steps of unknown) refuseStrayKeys(steps);
  if (!Value.Check(SwapConfig, config)) {
    // The message quotes no value, since any of them may hold an API key.
    const { steps, cause } = schemaFault(SwapConfig, config, { quotes: false });
    throw new FieldFault(steps, cause);
  }
  return { config, ignored: unknown.map((steps) => steps.join(".")), variables: macros.variables };
}

function withMacros({ macros: shared, models, ...rest }: JsonObject, macros: Macros): JsonObject {
  const scope = definitions(shared, ["macros"]);
  const expandModel = ([id, model]: [string, unknown]) => {
    const { macros: own, ...fields } = isMapping(model) ? model : {};
    const steps = ["models", id];
    return [id, macros.expand(fields, { ...scope, ...definitions(own, [...steps, "macros"]), MODEL_ID: id }, steps)];
  };
  return {
    ...Object.fromEntries(Object.entries(rest).map(([key, value]) => [key, macros.expand(value, scope, [key])])),
    ...(models !== undefined && {
      models: isMapping(models) ? Object.fromEntries(Object.entries(models).map(expandModel)) : models,
    }),
  };
}

/** Refuses a list or a mapping among the macros. It is a field that was indented too far, which may be `apiKeys`. */
function definitions(macros: unknown, steps: string[]): JsonObject {
  if (!isMapping(macros)) return {};
  const [name] = Object.entries(macros).find(([, value]) => Array.isArray(value) || isMapping(value)) ?? [];
  if (name === undefined) return macros;
  throw new FieldFault([...steps, name], `${[...steps, name].join(".")} is no text or number: check its indentation`);
}

function unknownFields(schema: TSchema, value: unknown, steps: string[] = []): string[][] {
  if (!isMapping(value)) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const known = fieldOf(schema, key);
    if (known) return unknownFields(known, inner, [...steps, key]);
    return KindGuard.IsObject(schema) ? [[...steps, key]] : [];
  });
}

/**
 * Refuses a misplaced field of API keys. Other unknown fields only get a warning, but ignoring this one would leave the
 * server open.
 */
function refuseStrayKeys(steps: string[]): void {
  const bare = (name: string) => name.toLowerCase().replace(/[^a-z]/g, "");
  const written = bare(steps.at(-1) ?? "");
  const meant = KEY_FIELDS.find((field) => editDistance(written, bare(field)) <= 2 || /^keys?$/.test(written));
  if (!meant) return;
  throw new FieldFault(steps, `${steps.join(".")} would protect nothing: write ${meant}, with no indentation`);
}
