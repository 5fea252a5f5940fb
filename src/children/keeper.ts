import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Kept } from "../common/protocol/keeper.ts";
import { messageOf } from "../common/support/errors.ts";
import { type Family, familyOf } from "../common/system/children.ts";

type Started = ChildProcess & { family?: Family };

/**
 * Runs an outside server in a process group of its own, and ends that whole group. The front cannot do so itself when
 * it is killed. The server's output goes to standard error. Standard output gets a line with its process id, and
 * then how it ended.
 */
export async function runKeeper(): Promise<never> {
  const lines = createInterface(process.stdin);
  const dismissed = Promise.race([once(lines, "close"), once(process, "SIGTERM")]);
  const [line] = await once(lines, "line");
  const kept: Kept = JSON.parse(line);
  const server = start(kept.command, kept);
  const ended = endOf(server);
  await Bun.write(Bun.stdout, `${server.pid ?? ""}\n`).catch(() => {});
  if ((await Promise.race([ended, dismissed.then(() => undefined)])) === undefined) await stop(server, ended, kept);
  server.family?.kill();
  await Bun.write(Bun.stdout, await ended).catch(() => {});
  process.exit(0);
}

async function stop(server: Started, ended: Promise<string>, kept: Kept): Promise<void> {
  const command = kept.stopCommand?.map((word) => word.replace(/\$\{PID\}/g, `${server.pid}`));
  const stopper = command && start(command, kept);
  if (!stopper) server.family?.stop();
  await Promise.race([Promise.all([ended, stopper && endOf(stopper)]), Bun.sleep(1000 * kept.stopSeconds)]);
  stopper?.family?.kill();
}

function start([program = "", ...args]: string[], { environment, folder }: Kept): Started {
  const env = { ...process.env, ...environment };
  const child = spawn(program, args, {
    env,
    cwd: folder,
    detached: true,
    windowsHide: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
  // Through here, since a write to the pipe of a front that has gone would end the program before it has stopped.
  for (const output of [child.stdout, child.stderr]) {
    output?.on("data", (bytes) => void Bun.write(Bun.stderr, bytes).catch(() => {}));
  }
  return Object.assign(child, { family: child.pid ? familyOf(child.pid) : undefined });
}

function endOf(child: ChildProcess): Promise<string> {
  return once(child, "exit").then(
    // Its last output may still be on its way.
    ([code, signal]) => Bun.sleep(20).then(() => (signal ? `it ended on ${signal}` : `it exited with code ${code}`)),
    (error) => `it could not be started: ${messageOf(error)}`,
  );
}
