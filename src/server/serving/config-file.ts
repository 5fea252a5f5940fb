import { dirname, resolve } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import { UserError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import { MiB } from "../../common/support/units.ts";
import { readUserFile } from "../../common/support/user-file.ts";
import { splitWords } from "../../common/support/words.ts";
import { macro, OUTSIDE_DEFAULTS, type OutsideSpec } from "../outside/spec.ts";
import type { CatalogEntry } from "./offer.ts";

const closed = { additionalProperties: false };
const Words = Type.Union([Type.String(), Type.Array(Type.Union([Type.String(), Type.Number()]))], {
  description: 'a command line, as "-c 8192" or ["-c", "8192"]',
});
const IdleSeconds = Type.Integer({ minimum: 0, maximum: 2_000_000, description: "seconds, from 0 to 2000000" });
const Seconds = Type.Integer({ minimum: 1, maximum: 2_000_000, description: "seconds, from 1 to 2000000" });
const Name = Type.String({ minLength: 1, description: "a name" });

const Entry = Type.Object(
  {
    path: Type.Optional(Name),
    hf: Type.Optional(Name),
    flags: Type.Optional(Words),
    command: Type.Optional(Words),
    url: Type.Optional(Type.String({ pattern: "^https?://", description: "an http or https URL" })),
    stop_command: Type.Optional(Words),
    environment: Type.Optional(Type.Record(Type.String(), Type.String())),
    check: Type.Optional(Type.String({ pattern: "^/", description: "a path such as /health" })),
    api_key: Type.Optional(Name),
    upstream_model: Type.Optional(Name),
    memory_mib: Type.Optional(Type.Integer({ minimum: 0 })),
    start_seconds: Type.Optional(Seconds),
    silence_seconds: Type.Optional(Seconds),
    aliases: Type.Optional(Type.Array(Name)),
    pinned: Type.Optional(Type.Boolean()),
    idle_seconds: Type.Optional(IdleSeconds),
  },
  closed,
);

const OUTSIDE_FIELDS = [
  "stop_command",
  "environment",
  "check",
  "api_key",
  "upstream_model",
  "memory_mib",
  "start_seconds",
  "silence_seconds",
];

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

function sourceOf(entry: Static<typeof Entry>, file: string, name: string): CatalogEntry["source"] {
  const { path, hf, command, url } = entry;
  const place = `${file}: models.${name}`;
  if ([path, hf, command ?? url].filter(Boolean).length !== 1) {
    throw new UserError(`${place} needs either "path" or "hf", or else "command" or "url" for an outside server`);
  }
  if (!path && !hf) return { outside: outsideSpec(entry, file, place) };
  const misplaced = OUTSIDE_FIELDS.find((field) => field in entry);
  if (misplaced) throw new UserError(`${place}.${misplaced} is for an outside server, which has "command" or "url"`);
  if (hf) return { repository: hf };
  return { path: path?.startsWith("~") ? userPath(path) : resolve(dirname(file), path ?? "") };
}

function outsideSpec(entry: Static<typeof Entry>, file: string, place: string): OutsideSpec {
  if (entry.flags) throw new UserError(`${place}.flags has no effect on an outside server: put them in "command"`);
  const command = words(entry.command, `${place}.command`);
  if (!entry.url && !JSON.stringify([command, entry.environment]).includes(macro("", "PORT"))) {
    throw new UserError(`${place} needs ${macro("", "PORT")} in its "command", or a "url" that says where it listens`);
  }
  const launch = {
    command,
    stopCommand: entry.stop_command ? words(entry.stop_command, `${place}.stop_command`) : undefined,
    environment: entry.environment ?? {},
    folder: dirname(file),
    stopSeconds: OUTSIDE_DEFAULTS.stopSeconds,
    bytes: entry.memory_mib && entry.memory_mib * MiB,
  };
  return {
    launch: entry.command ? launch : undefined,
    // Clients' base URLs end in /v1, and our routes begin with it.
    url: entry.url?.replace(/(\/v1)?\/?$/, "") ?? OUTSIDE_DEFAULTS.url,
    check: entry.check ?? OUTSIDE_DEFAULTS.check,
    startSeconds: entry.start_seconds ?? OUTSIDE_DEFAULTS.startSeconds,
    silenceSeconds: entry.silence_seconds ?? OUTSIDE_DEFAULTS.silenceSeconds,
    apiKey: entry.api_key,
    model: entry.upstream_model,
  };
}

function words(line: Static<typeof Words> | undefined, field: string): string[] {
  return typeof line === "string" ? splitWords(line, field) : (line?.map(String) ?? []);
}
