import { type BigIntStats, closeSync, constants, fstatSync, openSync, statSync } from "node:fs";
import { companionPaths, type ModelSettings } from "../common/inference/settings.ts";
import { shardPaths } from "./gguf/shards.ts";

interface Opened {
  path: string;
  descriptor: number;
  seen: BigIntStats;
  /** Whether `path` named this file when it was last seen. */
  inPlace: boolean;
}

/**
 * The files of a loaded model. Mapped weights follow a write to their file, and a new worker loads whatever the path
 * names by then. Either way the weights would no longer be those of the vocabulary, template and cached prompts.
 */
export class OpenedFiles {
  /** Why the model has to be loaded anew, once a check has found that. */
  outdated?: string;
  private written = false;
  private files: Opened[];

  /** Make it before the files are read. One that cannot be opened is left for the load to report. */
  constructor(paths: string[] = []) {
    this.files = paths.flatMap((path) => {
      try {
        // Without the second flag, a named pipe would block.
        const descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
        return { path, descriptor, seen: fstatSync(descriptor, { bigint: true }), inPlace: true };
      } catch {
        return [];
      }
    });
  }

  static of(settings: ModelSettings): OpenedFiles {
    return new OpenedFiles([...shardPaths(settings.path), ...companionPaths(settings).flatMap((path) => path ?? [])]);
  }

  /** A write sets a file's times before its bytes, so what was computed before a `false` here is sound. */
  overwritten(): boolean {
    const file = this.written ? undefined : this.files.find(wasWritten);
    if (file) {
      this.written = true;
      this.outdated = `${file.path} was overwritten`;
    }
    return this.written;
  }

  /** Whether a new worker would load other weights. A file that is only missing may come back. */
  replaced(): boolean {
    const file = this.files.find(({ path, seen }) => isSameFile(path, seen) === false);
    if (file) this.outdated ??= `${file.path} was replaced`;
    return this.overwritten() || this.outdated !== undefined;
  }

  close(): void {
    for (const { descriptor } of this.files.splice(0)) closeSync(descriptor);
  }
}

function wasWritten(file: Opened): boolean {
  const { seen, inPlace } = file;
  const now = attempt(() => fstatSync(file.descriptor, { bigint: true }));
  // A network file system forgets a file that another machine has replaced.
  if (!now || now.size !== seen.size || now.mtimeNs !== seen.mtimeNs) return true;
  if (now.ctimeNs === seen.ctimeNs) return false;

  // `cp -p` can set the time of modification back, but not this one, which a rename, a link or `chmod` moves too.
  file.seen = now;
  file.inPlace = isSameFile(file.path, now) === true;
  return file.inPlace === inPlace && (["nlink", "mode", "uid", "gid"] as const).every((key) => now[key] === seen[key]);
}

/** Nothing if `path` names no file. */
function isSameFile(path: string, { dev, ino }: BigIntStats): boolean | undefined {
  const found = attempt(() => statSync(path, { bigint: true }));
  return found && found.dev === dev && found.ino === ino;
}

function attempt(stat: () => BigIntStats): BigIntStats | undefined {
  try {
    return stat();
  } catch {
    return undefined;
  }
}
