import { join } from "node:path";
import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { isSystemError, messageOf, UserError } from "../../common/support/errors.ts";

/** A setting that may be absent or null, which mean the same in these files. */
export const Maybe = <T extends TSchema>(schema: T) => Type.Optional(Type.Union([schema, Type.Null()]));

/** A positive count. GGUF stores counts in 32 bits. */
export const Count = Type.Integer({ minimum: 1, maximum: 2 ** 31 - 1 });

/** A width or a number of heads. The limit is low because tables of this size are built before any weight is read. */
export const Size = Type.Integer({ minimum: 1, maximum: 2 ** 21 });

export const Layers = Type.Integer({ minimum: 1, maximum: 4096 });

/** A model's folder as `transformers` saves it. `name` is what messages call it. */
export class Checkpoint {
  constructor(
    readonly folder: string,
    readonly name: string,
  ) {}

  file(name: string): Bun.BunFile {
    return Bun.file(join(this.folder, name));
  }

  async json<T extends TSchema>(name: string, schema: T): Promise<Static<T>> {
    const value = await this.optionalJson(name, schema);
    if (value === undefined) throw new UserError(`${this.name} has no ${name}: copy the whole checkpoint`);
    return value;
  }

  async optionalJson<T extends TSchema>(name: string, schema: T): Promise<Static<T> | undefined> {
    if (!(await this.file(name).exists())) return undefined;
    const value: unknown = await this.file(name)
      .json()
      // Python writes `Infinity` into its JSON, as in the settings of models with Mamba layers.
      .catch(async () =>
        JSON.parse((await this.file(name).text()).replace(/(?<=[\s:,[-])Infinity(?=\s*[,\]}])/g, "1e999")),
      )
      .catch((error) => {
        const problem = isSystemError(error) ? "cannot be read" : "is not valid JSON";
        throw new UserError(`${name} of ${this.name} ${problem}: ${messageOf(error)}`);
      });
    return this.check(name, schema, value);
  }

  /** Returns `value` if it matches the schema, and otherwise refuses to import the model. */
  check<T extends TSchema>(name: string, schema: T, value: unknown): Static<T> {
    if (Value.Check(schema, value)) return value;
    const fault = Value.Errors(schema, value).First();
    const field = fault?.path.slice(1).replaceAll("/", ".");
    const shown = Bun.inspect(fault?.value, { depth: 2, compact: true });
    const found = fault?.value === undefined ? "a missing" : `${shown.slice(0, 200)} as`;
    throw this.unknown(`${found} ${field || "the content"} in ${name}`);
  }

  /** The error for a checkpoint that has something which the importer would have to guess at. */
  unknown(what: string): UserError {
    return new UserError(
      `${this.name} cannot be imported, because of ${what.slice(0, 400)}: use a GGUF file of it, or make one with llama.cpp's convert_hf_to_gguf.py`,
    );
  }
}
