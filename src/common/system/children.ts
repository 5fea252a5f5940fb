import type { ChildProcess } from "node:child_process";
import { attempt } from "../support/attempt.ts";
import { messageOf } from "../support/errors.ts";
import { bySystem } from "./platform.ts";
import { kernel32 } from "./win32.ts";

/** A child process and all the processes that it starts. */
export interface Family {
  /** Asks them to stop. Windows has no way to ask a program without a window, so there this ends them. */
  stop(): void;
  kill(): void;
}

/** What one child may use. */
export interface ChildLimits {
  memoryBytes: number;
  /** The limit on processor time. It also ends a child that keeps running after its parent was killed. */
  seconds: number;
}

interface Children {
  /** Wraps a command so that it runs under limits. Pass them to `familyOf` too, which applies them on Windows. */
  limited(command: readonly string[], limits: ChildLimits): readonly string[];
  /**
   * On Linux a family is the process group of a detached child, and our own children ask the kernel to kill them when
   * this process ends. On Windows it is a job object, which kills all its processes when this process ends.
   */
  familyOf(pid: number, limits?: ChildLimits): Family;
}

const JOB = { extendedLimits: 9, bytes: 144, flagsAt: 16, memoryAt: 112, killOnClose: 0x2000, limitMemory: 0x100 };
const SET_QUOTA_AND_TERMINATE = 0x101;

export const { limited, familyOf } = bySystem<Children>({
  linux: {
    limited(command, { memoryBytes, seconds }) {
      const script = `ulimit -c 0; ulimit -d ${memoryBytes / 1024}; ulimit -t ${seconds}; exec "$@"`;
      return ["/bin/sh", "-c", script, "sh", ...command];
    },
    familyOf(pid) {
      // Signalling a group that is already empty throws, which is ignored.
      const send = (signal: NodeJS.Signals) => attempt(() => process.kill(-pid, signal));
      return { stop: () => send("SIGTERM"), kill: () => send("SIGKILL") };
    },
  },
  windows: {
    limited: (command) => command,
    familyOf(pid, limits) {
      const system = kernel32();
      const settings = Buffer.alloc(JOB.bytes);
      settings.writeUInt32LE(JOB.killOnClose | (limits ? JOB.limitMemory : 0), JOB.flagsAt);
      settings.writeBigUInt64LE(BigInt(limits?.memoryBytes ?? 0), JOB.memoryAt);
      const job = system.CreateJobObjectW(null, null);
      const child = system.OpenProcess(SET_QUOTA_AND_TERMINATE, 0, pid);
      system.SetInformationJobObject(job, JOB.extendedLimits, settings, settings.length);
      system.AssignProcessToJobObject(job, child);
      system.CloseHandle(child);
      const open = [job];
      const kill = () => {
        for (const handle of open.splice(0)) system.CloseHandle(handle);
      };
      return { stop: kill, kill };
    },
  },
});

/** Waits for a child to end, and says how it did. */
export function howItEnds(child: ChildProcess): Promise<string> {
  return new Promise((resolve) => {
    child.on("error", (error) => resolve(`it could not be started: ${messageOf(error)}`));
    child.on("exit", (code, signal) => resolve(signal ? `it ended on ${signal}` : `it exited with code ${code}`));
  });
}

/** Makes sure that a child which is not detached ends with this process. Call the result once the child has ended. */
export const tie = bySystem<(pid: number, limits?: ChildLimits) => () => void>({
  linux: () => () => {},
  windows: (pid, limits) => familyOf(pid, limits).kill,
});
