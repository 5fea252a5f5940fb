import { existsSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { follow, scratchFolder, spawnEngine, until } from "../engine.ts";
import { startNode } from "../nodes.ts";
import { ADDRESSES, SERVER_PORT } from "./addresses.ts";

/** A user namespace lets anyone make the network namespaces. All end with their processes, even if a test is killed. */
const UNSHARE = ["unshare", "--user", "--map-root-user", "--net"];

const enter = (pid: number) => ["nsenter", "--user", "--preserve-credentials", "--net", "--target", `${pid}`];

export const CAN_MAKE_NETWORKS =
  ["unshare", "nsenter", "ip"].every((program) => Bun.which(program)) &&
  Bun.spawnSync([...UNSHARE, "ip", "tuntap", "add", "mode", "tun"]).success;

/** Starts a process that only keeps a namespace alive, and waits until it is in there. */
async function keeperOf(wrapper: string[]) {
  const keeper = Bun.spawn([...wrapper, "cat"], { stdin: "pipe" });
  await until(() => readlinkSync(`/proc/${keeper.pid}/exe`).endsWith("/cat"));
  return keeper;
}

/** Two network namespaces, joined by a cable that delays every packet and loses some. */
export async function twoMachines() {
  const serving = await keeperOf(UNSHARE);
  const lending = await keeperOf([...enter(serving.pid), "unshare", "--net"]);
  const unix = join(scratchFolder(), "cable");
  const script = join(import.meta.dir, "cable.ts");
  const cable = Bun.spawn([...enter(serving.pid), process.execPath, script, `${lending.pid}`, unix]);
  await until(() => {
    if (cable.exitCode !== null) throw new Error("the cable ended early");
    return existsSync(unix);
  });
  const ask = (path: string, body?: unknown) =>
    fetch(`http://localhost${path}`, {
      unix,
      ...(body !== undefined && { method: "POST", body: JSON.stringify(body) }),
    });

  async function startServer(flags: string[]) {
    const args = ["serve", "--port", `${SERVER_PORT}`, "--cache-disk", "0", ...flags];
    const child = spawnEngine(args, { wrapper: enter(serving.pid) });
    const log = follow(child.stderr);
    await until(async () => {
      if (child.exitCode !== null) throw new Error(`engine serve ended early:\n${log()}`);
      return (await ask("/health")).ok;
    });
    return {
      log,
      ask,
      json: async (path: string, body: unknown) => (await ask(path, body)).json(),
      async [Symbol.asyncDispose]() {
        child.kill();
        await child.exited;
      },
    };
  }

  return {
    startServer,
    startNode: (env?: Record<string, string>) =>
      startNode(["--host", ADDRESSES.node], { env, wrapper: enter(lending.pid) }),
    pullCable: () => ask("/cable/pull"),
    plugCable: () => ask("/cable/plug"),
    counts: async (): Promise<{ bytesToNode: number; lost: number }> => (await ask("/cable")).json(),
    [Symbol.dispose]() {
      for (const each of [cable, lending, serving]) each.kill("SIGKILL");
    },
  };
}
