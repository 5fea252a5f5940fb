import { type BigIntStats, closeSync, constants, fstatSync, openSync, statSync } from "node:fs";
import { companionPaths, type ModelSettings } from "../common/inference/settings.ts";
import { attempt } from "../common/support/attempt.ts";
import { shardPaths } from "./gguf/shards.ts";

interface Opened {
  path: string;
  descriptor: number;
  seen: BigIntStats;
  /** Whether `path` named this file when it was last seen. */
  inPlace: boolean;
}

/**
 * Detects changes to the files of a loaded model. Writing to a mapped file changes the weights in memory, and a
 * restarted worker loads whatever file the path names by then. In both cases the weights would no longer match the
 * vocabulary, the template and the cached prompts.
 */
export class OpenedFiles {
  /** Why the model must be reloaded. It is set once a check has found a change. */
  outdated?: string;
  private written = false;
  private files: Opened[];

  /** Construct it before the files are read. A file that cannot be opened is skipped, since the load will report it. */
  constructor(paths: string[] = []) {
    this.files = paths.flatMap((path) => {
      try {
        // Without `O_NONBLOCK`, opening a named pipe would block.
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

  /**
   * Whether a file has been written to. A write updates the file's times before its bytes, so anything that was
   * computed before this returns false used the original weights.
   */
  overwritten(): boolean {
    const file = this.written ? undefined : this.files.find(wasWritten);
    if (file) {
      this.written = true;
      this.outdated = `${file.path} was overwritten`;
    }
    return this.written;
  }

  /** Whether a restarted worker would load different weights. A missing file does not count, since it may come back. */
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
  // On a network file system, `fstat` fails for a file that another machine has replaced.
  if (!now || now.size !== seen.size || now.mtimeNs !== seen.mtimeNs) return true;
  if (now.ctimeNs === seen.ctimeNs) return false;

  // Only the ctime has changed. That is either a write whose mtime was set back, as by `cp -p`, or a rename, a new
  // link, `chmod` or `chown`. It counts as a write unless one of those explains it.
  file.seen = now;
  file.inPlace = isSameFile(file.path, now) === true;
  return file.inPlace === inPlace && (["nlink", "mode", "uid", "gid"] as const).every((key) => now[key] === seen[key]);
}

/** Whether `path` still names the same file, or undefined if it names none. */
function isSameFile(path: string, { dev, ino }: BigIntStats): boolean | undefined {
  const found = attempt(() => statSync(path, { bigint: true }));
  return found && found.dev === dev && found.ino === ino;
}
