import { link, mkdir, rename, rm, stat, symlink } from "node:fs/promises";
import { basename, dirname, relative, sep } from "node:path";
import { isSystemError } from "../support/errors.ts";
import { bySystem } from "./platform.ts";
import { advapi32, kernel32, wide } from "./win32.ts";

interface Files {
  /** Moves a file or a folder to `path`. A file that is there is replaced, even while a program has it open. */
  replace(from: string, path: string): Promise<void>;
  /** Gives a file a second name, which takes no room. */
  alias(file: string, path: string): Promise<void>;
  /** Makes a folder whose content only this user can read. */
  makePrivateFolder(path: string): Promise<unknown>;
  /**
   * Gives a form of `path` that C++ file streams can open. The file's own name must be ASCII. It may change the current
   * folder.
   */
  streamPath(path: string): string;
}

/** An access list that inherits nothing, and gives the owner and the system full access to a folder's contents. */
const PRIVATE = "D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)";
const ACCESS_LIST = 4;

/** A virus scanner holds each new file open for a moment, so a move is retried for about a second. */
const RETRY = { retries: 19, minTimeout: 50, factor: 1 };

export const { replace, alias, makePrivateFolder, streamPath } = bySystem<Files>({
  linux: {
    replace: rename,
    alias: (file, path) => symlink(relative(dirname(path), file), path),
    makePrivateFolder: (path) => mkdir(path, { recursive: true, mode: 0o700 }),
    streamPath: (path) => path,
  },
  windows: {
    replace: replaceOpenFile,
    // A hard link is used because a symbolic link needs administrator rights or Developer Mode.
    alias: link,
    async makePrivateFolder(path) {
      await mkdir(path, { recursive: true });
      const [security, descriptor] = [advapi32(), new BigUint64Array(1)];
      security.ConvertStringSecurityDescriptorToSecurityDescriptorW(wide(PRIVATE), 1, descriptor, null);
      // This fails on a file system with no owners. That is ignored, as a mode has no effect there on Linux either.
      security.SetFileSecurityW(wide(path), ACCESS_LIST, descriptor[0] ?? 0n);
      kernel32().LocalFree(descriptor[0] ?? 0n);
    },
    // C++ streams read a path in the system's legacy code page, so they are given only the ASCII file name.
    streamPath(path) {
      process.chdir(dirname(path));
      return basename(path);
    },
  },
});

/**
 * Windows lets an open file be moved, but not replaced. So the old file is moved aside first, and `path` is missing for
 * an instant.
 */
async function replaceOpenFile(from: string, path: string): Promise<void> {
  const { default: pRetry } = await import("p-retry");
  const aside = `${from}.old`;
  let moved = false;
  const isHeld = async (error: unknown) =>
    isSystemError(error) &&
    ["EPERM", "EACCES", "EBUSY"].includes(error.code) &&
    !(await stat(path).catch(() => undefined))?.isDirectory();

  async function attempt(): Promise<void> {
    try {
      await rename(from, path);
    } catch (error) {
      if (moved || !(await isHeld(error))) throw error;
      await rename(path, aside).catch(() => Promise.reject(error));
      moved = true;
      await rename(from, path);
    }
  }

  try {
    await pRetry(attempt, { ...RETRY, shouldRetry: ({ error }) => isHeld(error) });
  } catch (error) {
    if (moved) await rename(aside, path);
    throw error;
  }
  if (moved) await rm(aside).catch(() => {});
}

/** A relative path as URLs, the hub and models' names spell it. */
export function withSlashes(path: string): string {
  return path.replaceAll(sep, "/");
}
