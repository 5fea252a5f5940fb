import { join } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { UserError } from "../common/support/errors.ts";
import { readStoredJson } from "../common/support/stored-json.ts";
import { libraryName } from "../common/system/libraries.ts";
import { RuntimeTraits } from "./traits.ts";

/** Reported by `engine version --json`. It never needs raising, since a manifest's `bridge` identifies the bridge. */
export const BRIDGE_ABI = 1;

export const MANIFEST_FILE = "runtime.json";

/** The start of the name of a folder inside a runtime that holds the same runtime with another release's bridge. */
export const MIGRATED = "bridge-";

const Hashed = Type.Object({ name: Type.String(), sha256: Type.String() });

/** Where another version of llama.cpp keeps the fields of one structure of parameters. */
const Placed = Type.Object({
  /** Three numbers for each field that both versions have: our offset, the library's offset, and the size. */
  fields: Type.Array(Type.Integer({ minimum: 0, maximum: 1023 })),
  /** The offset of each flag that only the library has. */
  flags: Type.Record(Type.String(), Type.Integer({ minimum: 0, maximum: 1023 })),
});

/** How the built-in bridge calls another version of llama.cpp. */
const Adaptation = Type.Object({
  model: Placed,
  context: Placed,
  dryTakesContext: Type.Boolean(),
  /** The version of the built-in llama.cpp that our offsets belong to. Format 2 does not say. */
  pin: Type.Optional(Type.String()),
});
export type Adaptation = Static<typeof Adaptation>;

/** `runtime.json` as it is written today. */
const RuntimeManifest = Type.Object({
  format: Type.Literal(3),
  name: Type.String(),
  bridgeAbi: Type.Integer(),
  /** A key of the sources that its bridge was made from. A runtime whose key is not the built-in one's is migrated. */
  bridge: Type.String(),
  llamaVersion: Type.String(),
  /** A key of the libraries that it was added with. A migration keeps it, so its checks and gates stay on record. */
  hash: Type.String(),
  /** Our patches that it has. For an added build, only those that give a trait are looked for. */
  patches: Type.Array(Hashed),
  libraries: Type.Array(Hashed),
  /** The bridge's parts: `core`, and the optional ones that were built. */
  capabilities: Type.Array(Type.String()),
  traits: RuntimeTraits,
  /** The folders of third-party libraries that it needs, such as ROCm's. A relative one is inside the runtime. */
  libraryPath: Type.Optional(Type.Array(Type.String())),
  adaptation: Type.Optional(Adaptation),
});
export type RuntimeManifest = Static<typeof RuntimeManifest>;

const StoredManifest = Type.Union([
  RuntimeManifest,
  Type.Object({
    ...Type.Omit(RuntimeManifest, ["bridge", "traits"]).properties,
    format: Type.Union([Type.Literal(1), Type.Literal(2)]),
  }),
]);

/** A runtime as any release of engine left it. It may need today's bridge before it can be used. */
export interface StoredRuntime {
  folder: string;
  manifest: Static<typeof StoredManifest>;
}

/** One llama.cpp build with our bridge, in one folder. */
export interface Runtime {
  folder: string;
  manifest: RuntimeManifest;
  traits: RuntimeTraits;
}

export async function readStoredRuntime(folder: string): Promise<StoredRuntime> {
  const path = join(folder, MANIFEST_FILE);
  const manifest = await readStoredJson(path);
  if (Value.Check(StoredManifest, manifest)) return { folder, manifest };
  throw new UserError(`${path} is missing or damaged: delete ${folder}`);
}

/** Reads a runtime that this release has written. One that a user added goes through `installed.ts` instead. */
export async function readRuntime(folder: string): Promise<Runtime> {
  const { manifest } = await readStoredRuntime(folder);
  if (manifest.format !== 3) throw new UserError(`${folder} is from an earlier release of engine: delete it`);
  return { folder, manifest, traits: manifest.traits };
}

/** Whether two runtimes have the same version of the bridge. */
export function sharesBridge({ manifest }: StoredRuntime, other: Runtime): boolean {
  return manifest.format === 3 && manifest.bridge === other.manifest.bridge;
}

/** The file name under which a runtime holds `libNAME.so`, which may end in a version or be a DLL's. */
export function libraryIn({ manifest }: StoredRuntime, library: string): string | undefined {
  return manifest.libraries.find(({ name }) => libraryName(name) === libraryName(library))?.name;
}

/** The part of the bridge that a file is, such as `core` for `libengine-core.so`. */
export function partOf(file: string): string | undefined {
  return libraryName(file)?.match(/^engine-(\w+)$/)?.[1];
}

/** The backends that a runtime holds, such as `cpu` and `vulkan`. The CPU's many variants count as one. */
export function backendsOf({ manifest }: Runtime): string[] {
  const names = manifest.libraries.flatMap(({ name }) => libraryName(name)?.match(/^ggml-([a-z]+)/)?.[1] ?? []);
  return [...new Set(names)].filter((name) => name !== "base");
}
