import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { bySystem } from "./platform.ts";
import { kernel32, wide } from "./win32.ts";

const OPEN = { readAndWrite: 0xc000_0000, sharedWithAll: 7, always: 4, normal: 0x80 };

/** Takes the lock that Python's `filelock` takes on a file. `onWait` is called if another program holds it. */
export const lockFile = bySystem<(path: string, onWait: () => void) => Promise<AsyncDisposable>>({
  async linux(path, onWait) {
    const file = await open(path, constants.O_RDWR | constants.O_CREAT, 0o664).catch(() => open(path, "r"));
    // Bun has no call for it. The lock belongs to the open file, so it outlives the program and ends when we close that.
    const flock = (...flags: string[]) =>
      Bun.spawn(["flock", ...flags, "0"], { stdio: [file.fd, "ignore", "ignore"] }).exited;
    if (Bun.which("flock") && (await flock("-n")) !== 0) {
      onWait();
      await flock();
    }
    return file;
  },
  async windows(path, onWait) {
    const system = kernel32();
    const file = system.CreateFileW(
      wide(path),
      OPEN.readAndWrite,
      OPEN.sharedWithAll,
      null,
      OPEN.always,
      OPEN.normal,
      0,
    );
    // The lock is on the first byte.
    for (let tries = 0; file >= 0n && !system.LockFile(file, 0, 0, 1, 0); tries++) {
      if (tries === 0) onWait();
      await Bun.sleep(200);
    }
    return { [Symbol.asyncDispose]: async () => void (file >= 0n && system.CloseHandle(file)) };
  },
});
