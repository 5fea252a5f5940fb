import { join } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { UserError } from "../common/support/errors.ts";
import { readStoredJson } from "../common/support/stored-json.ts";
import { libraryName } from "../common/system/libraries.ts";
import type { RuntimeTraits } from "./traits.ts";

/** Raised whenever a signature or a record in `ffi/` changes meaning. */
export const BRIDGE_ABI = 1;

const Hashed = Type.Object({ name: Type.String(), sha256: Type.String() });

const Placed = Type.Object({
  /** Our offset, the library's and the size of each field that both have. */
  fields: Type.Array(Type.Integer({ minimum: 0, maximum: 1023 })),
  /** The offset of each flag that only the library has. */
  flags: Type.Record(Type.String(), Type.Integer({ minimum: 0, maximum: 1023 })),
});

/** How the built-in bridge calls another version of llama.cpp. */
const Adaptation = Type.Object({ model: Placed, context: Placed, dryTakesContext: Type.Boolean() });
export type Adaptation = Static<typeof Adaptation>;

/** `runtime.json`. */
export const RuntimeManifest = Type.Object({
  /** 2 where there is an adaptation or a relative folder, which an earlier engine must not ignore. */
  format: Type.Union([Type.Literal(1), Type.Literal(2)]),
  name: Type.String(),
  bridgeAbi: Type.Integer(),
  llamaVersion: Type.String(),
  /** A key of all the libraries' content. */
  hash: Type.String(),
  patches: Type.Array(Hashed),
  libraries: Type.Array(Hashed),
  /** The bridge's parts: `core`, and the optional ones that were built. */
  capabilities: Type.Array(Type.String()),
  /** The folders of other makers' libraries that these need, such as ROCm's. An archive's are inside. */
  libraryPath: Type.Optional(Type.Array(Type.String())),
  adaptation: Type.Optional(Adaptation),
});
export type RuntimeManifest = Static<typeof RuntimeManifest>;

/** One llama.cpp build with our bridge, in one folder. */
export interface Runtime {
  folder: string;
  manifest: RuntimeManifest;
  traits: RuntimeTraits;
}

export async function readRuntime(folder: string): Promise<Runtime> {
  const path = join(folder, "runtime.json");
  const manifest = await readStoredJson(path);
  if (!Value.Check(RuntimeManifest, manifest)) throw new UserError(`${path} is missing or damaged: delete ${folder}`);
  const ours = manifest.patches.length > 0;
  const attention = ours ? "paged" : "rows";
  const traits = {
    attention,
    readsStamp: ours,
    lazyTensors: ours,
    stopsHead: ours,
    asksNodes: ours,
    keepsKernels: true,
  } as const;
  return { folder, manifest, traits };
}

/** The file name under which a runtime holds `libNAME.so`, which may end in a version or be a DLL's. */
export function libraryIn({ manifest }: Runtime, library: string): string | undefined {
  return manifest.libraries.find(({ name }) => libraryName(name) === libraryName(library))?.name;
}
