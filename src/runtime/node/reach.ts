import { connect } from "node:net";
import { UserError } from "../../common/support/errors.ts";

/** Time for a node's machine to take a connection. A lost node is reported only after this, so it is short. */
const CONNECT_MS = 2500;

/** Time for a node to free what its last client held. */
const FREE_MS = 5000;

/**
 * Throws a `UserError` that names the first node found unable to take a client now. Left to ggml, an absent node aborts
 * the worker, and a busy one keeps it waiting for ever.
 */
export async function requireNodes(nodes: string[]): Promise<void> {
  await Promise.all(
    nodes.map(async (node) => {
      const obstacle = await obstacleAt(node);
      if (obstacle) throw new UserError(`the node ${node} ${obstacle}`);
    }),
  );
}

// A node serves one connection at a time, so only a free one notices that ours has ended and closes its side.
function obstacleAt(node: string): Promise<string | undefined> {
  const colon = node.lastIndexOf(":");
  const [host, port] = [node.slice(0, colon), Number(node.slice(colon + 1))];
  if (host.includes(":") || port < 1 || port > 65_535) return Promise.resolve("is not an IPv4 HOST:PORT: check --rpc");

  return new Promise((resolve) => {
    const silent = "does not answer: check that its machine is up and that no firewall is between";
    const busy = "is busy, and takes one model at a time: stop the other, or start a second node on another port";
    let timer = setTimeout(settle, CONNECT_MS, silent);
    const socket = connect({ host, port, family: 4, allowHalfOpen: true }, () => {
      clearTimeout(timer);
      timer = setTimeout(settle, FREE_MS, busy);
      socket.end();
    });
    function settle(obstacle?: string): void {
      clearTimeout(timer);
      socket.destroy();
      resolve(obstacle);
    }
    socket.resume().on("end", () => settle());
    socket.on("error", ({ code, message }: NodeJS.ErrnoException) =>
      settle(
        `cannot be reached (${code ?? message}): start engine node there, with a --host that this machine reaches`,
      ),
    );
  });
}
