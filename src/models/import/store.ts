import { basename, join } from "node:path";
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { writeAtomically } from "../../common/support/atomic.ts";
import { stampOf } from "../../common/support/file-stamp.ts";
import { contentKey } from "../../common/support/hash.ts";
import { cachePath } from "../../common/support/paths.ts";
import { readStoredJson } from "../../common/support/stored-json.ts";
import { namesIn } from "../hub/cache.ts";

/** Raise this whenever a change makes the same checkpoint convert differently, so that old conversions are redone. */
const VERSION = 1;
const FOLDER = "models";

const Manifest = Type.Object({
  version: Type.Integer(),
  /** The repository, or the absolute path of the folder, that was converted. */
  origin: Type.String(),
  /** The `checkpointStamp` of its files when they were converted. */
  stamp: Type.String(),
  ownType: Type.String(),
});
type Manifest = typeof Manifest.static;

/** The converted files of one checkpoint: a model for each type asked for, a projector, and a manifest. */
export class Conversions {
  readonly folder: string;
  readonly projector: string;

  constructor(
    readonly origin: string,
    root = cachePath(FOLDER),
  ) {
    this.folder = join(root, contentKey(origin));
    this.projector = join(this.folder, `mmproj-${basename(origin)}.gguf`);
  }

  static async all(): Promise<Conversions[]> {
    const root = cachePath(FOLDER);
    const manifests = await Promise.all(namesIn(root).map((name) => readManifest(join(root, name))));
    return manifests.flatMap((manifest) => (manifest ? [new Conversions(manifest.origin, root)] : []));
  }

  model(type: string): string {
    return join(this.folder, `${basename(this.origin)}-${type}.gguf`);
  }

  /** The types that it has been converted to. */
  types(): string[] {
    return namesIn(this.folder)
      .filter((name) => join(this.folder, name) !== this.projector)
      .flatMap((name) => /-(\w+)\.gguf$/.exec(name)?.slice(1) ?? []);
  }

  manifest(): Promise<Manifest | undefined> {
    return readManifest(this.folder);
  }

  saveManifest(stamp: string, ownType: string): Promise<void> {
    const text = JSON.stringify({ version: VERSION, origin: this.origin, stamp, ownType });
    return writeAtomically(join(this.folder, "manifest.json"), (temporary) => Bun.write(temporary, text));
  }
}

/** Changes when a checkpoint's files do, as when a fine-tune is saved again to the same folder. */
export function checkpointStamp(folder: string): string {
  const patterns = ["*.{json,jinja,model,safetensors}", "{*_Pooling,additional_chat_templates}/*"];
  const states = patterns
    .flatMap((pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: folder, onlyFiles: false })].sort())
    .map((name) => `${name} ${stampOf(join(folder, name))}`);
  return contentKey(`${VERSION}`, ...states);
}

async function readManifest(folder: string): Promise<Manifest | undefined> {
  const manifest = await readStoredJson(join(folder, "manifest.json"));
  return Value.Check(Manifest, manifest) ? manifest : undefined;
}
