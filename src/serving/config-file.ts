import { dirname, resolve } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import type { ModelSource } from "../models/resolve.ts";
import { UserError } from "../support/errors.ts";
import { userPath } from "../support/paths.ts";
import { readUserFile } from "../support/user-file.ts";
import { splitWords } from "../support/words.ts";
import type { CatalogEntry } from "./offer.ts";

const closed = { additionalProperties: false };
const Words = Type.Union([Type.String(), Type.Array(Type.Union([Type.String(), Type.Number()]))], {
  description: 'a command line, as "-c 8192" or ["-c", "8192"]',
});
const IdleSeconds = Type.Integer({ minimum: 0, maximum: 2_000_000, description: "seconds, from 0 to 2000000" });
const Name = Type.String({ minLength: 1, description: "a name" });

const Entry = Type.Object(
  {
    path: Type.Optional(Name),
    hf: Type.Optional(Name),
    flags: Type.Optional(Words),
    aliases: Type.Optional(Type.Array(Name)),
    pinned: Type.Optional(Type.Boolean()),
    idle_seconds: Type.Optional(IdleSeconds),
  },
  closed,
);

const Config = Type.Object(
  {
    version: Type.Optional(Type.Literal(1, { description: "1, the newest format that this engine reads" })),
    flags: Type.Optional(Words),
    idle_seconds: Type.Optional(IdleSeconds),
    models: Type.Record(Type.String(), Entry, { minProperties: 1, description: "an object of models by name" }),
  },
  closed,
);

/** The models of a `--config` file. Its relative paths start at the file's own folder. */
export function readConfig(file: string): CatalogEntry[] {
  const config = readUserFile(file, Config);
  return Object.entries(config.models).map(([name, entry]) => ({
    name,
    source: sourceOf(entry, file, name),
    args: [...words(config.flags, `${file}: flags`), ...words(entry.flags, `${file}: models.${name}.flags`)],
    folder: dirname(file),
    aliases: entry.aliases ?? [],
    pinned: entry.pinned ?? false,
    idleSeconds: entry.idle_seconds ?? (entry.pinned ? undefined : config.idle_seconds),
  }));
}

function sourceOf({ path, hf }: Static<typeof Entry>, file: string, name: string): ModelSource {
  if (path && !hf) return { path: path.startsWith("~") ? userPath(path) : resolve(dirname(file), path) };
  if (hf && !path) return { repository: hf };
  throw new UserError(`${file}: models.${name} needs either "path" or "hf"`);
}

function words(line: Static<typeof Words> | undefined, field: string): string[] {
  return typeof line === "string" ? splitWords(line, field) : (line?.map(String) ?? []);
}
