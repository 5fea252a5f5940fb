import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Kept } from "../common/protocol/keeper.ts";
import { type Family, familyOf, howItEnds } from "../common/system/children.ts";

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
  const child = spawn(program, args, {
    env: { ...process.env, ...environment },
    cwd: folder,
    detached: true,
    windowsHide: true,
    stdio: ["ignore", "pipe", "pipe"],
  });
  // The output is relayed, because writing to the pipe of a front that has gone would kill the server as it stops.
  for (const output of [child.stdout, child.stderr]) {
    output?.on("data", (bytes) => void Bun.write(Bun.stderr, bytes).catch(() => {}));
  }
  return Object.assign(child, { family: child.pid ? familyOf(child.pid) : undefined });
}

async function endOf(child: ChildProcess): Promise<string> {
  const how = await howItEnds(child);
  // Its last output may still be on its way.
  await Bun.sleep(20);
  return how;
}
