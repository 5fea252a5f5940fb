import { join } from "node:path";
import { buildPeer } from "../../scripts/build/peer.ts";
import { freePort, scratchFolder, until } from "./engine.ts";

/** Our kernels round differently, so a server that must give llama-server's very numbers goes without them. */
export const PEER_KERNELS = ["--kernels", "off"];

/** Starts llama-server on a free port, with one thread and one slot. */
export async function startPeer(args: string[]) {
  const port = freePort();
  const url = `http://127.0.0.1:${port}`;
  const logFile = Bun.file(join(scratchFolder(), "log"));
  const command = [join(await buildPeer(), "llama-server"), "--port", `${port}`, "-t", "1", "-np", "1", ...args];
  const child = Bun.spawn(command, { stdio: ["ignore", "ignore", logFile] });
  await until(async () => {
    if (child.exitCode !== null || child.signalCode !== null) {
      throw new Error(`llama-server ended early:\n${await logFile.text()}`);
    }
    return (await fetch(`${url}/health`).catch(() => undefined))?.ok;
  });

  /** Ends it, and returns its log. */
  async function stop(): Promise<string> {
    child.kill();
    await child.exited;
    return logFile.text();
  }
  return {
    /** Posts, and returns the JSON of a 200. */
    async json(path: string, body: unknown) {
      const response = await fetch(url + path, { method: "POST", body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`${path} gave ${response.status}: ${await response.text()}`);
      return response.json();
    },
    stop,
    [Symbol.asyncDispose]: async () => void (await stop()),
  };
}
