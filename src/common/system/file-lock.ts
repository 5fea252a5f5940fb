import { dlopen, read } from "bun:ffi";
import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { constants as system } from "node:os";
import { bySystem } from "./platform.ts";
import { kernel32, wide } from "./win32.ts";

const POLL_MS = 200;

/**
 * Takes the lock that Python's `filelock`, and so `huggingface_hub`, takes on a file. `onWait` is called once if another
 * program holds it. On a file system that has no locks it returns at once, holding none.
 */
export async function lockFile(path: string, onWait: () => void): Promise<AsyncDisposable> {
  // A call that waited for the lock would block the event loop. Each try opens the file anew, because `filelock` may
  // delete it when it unlocks, as it does on Windows.
  for (let tries = 0; ; tries++) {
    const lock = await tryLock(path);
    if (lock) return lock;
    if (tries === 0) onWait();
    await Bun.sleep(POLL_MS);
  }
}

/** Gives nothing if another program holds the lock. Closing the file releases it, also when this process is killed. */
const tryLock = bySystem({ linux: onLinux, windows: onWindows });

const FLOCK = { exclusive: 2, noWait: 4 };

/** How flock(2) fails on a file system that cannot lock. NFS gives `EBADF` for a file that is open only for reading. */
const { ENOLCK, ENOSYS, EOPNOTSUPP, EINVAL, EBADF } = system.errno;
const CANNOT_LOCK = [ENOLCK, ENOSYS, EOPNOTSUPP, EINVAL, EBADF];

async function onLinux(path: string): Promise<AsyncDisposable | undefined> {
  // In a shared cache the file may be another user's. It can still be locked when it is open only for reading.
  const file = await open(path, constants.O_RDWR | constants.O_CREAT, 0o664).catch(() => open(path, "r"));
  const error = flock(file.fd, FLOCK.exclusive | FLOCK.noWait);
  if (error === 0 || CANNOT_LOCK.includes(error)) return file;
  await file.close();
  return undefined;
}

/** Calls flock(2), for which Bun has no function. Returns `errno`, or 0 on success. */
function flock(descriptor: number, operation: number): number {
  const libc = dlopen("libc.so.6", {
    flock: { args: ["i32", "i32"], returns: "i32" },
    __errno_location: { args: [], returns: "ptr" },
  });
  const errno = libc.symbols.__errno_location();
  const error = libc.symbols.flock(descriptor, operation) === 0 || !errno ? 0 : read.i32(errno);
  libc.close();
  return error;
}

const OPEN = { readAndWrite: 0xc000_0000, sharedWithAll: 7, always: 4, normal: 0x80 };

async function onWindows(path: string): Promise<AsyncDisposable | undefined> {
  const { CreateFileW, LockFile, CloseHandle } = kernel32();
  const file = CreateFileW(wide(path), OPEN.readAndWrite, OPEN.sharedWithAll, null, OPEN.always, OPEN.normal, 0);
  const close = async () => void (file >= 0n && CloseHandle(file));
  // `filelock` locks the file's first byte.
  if (file < 0n || LockFile(file, 0, 0, 1, 0)) return { [Symbol.asyncDispose]: close };
  await close();
  return undefined;
}
