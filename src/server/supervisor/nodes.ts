import { connect } from "node:net";
import { UserError } from "../../common/support/errors.ts";

/** Time for a node to answer, and to free what its last client held. */
const ANSWER_MS = 5000;

/**
 * Throws a `UserError` that names the first node which cannot take a client now. Left to ggml, an absent node aborts
 * the worker, and a busy one keeps it waiting for ever.
 */
export async function requireNodes(nodes: string[]): Promise<void> {
  const obstacles = await Promise.all(nodes.map(obstacleAt));
  const index = obstacles.findIndex(Boolean);
  if (index >= 0) throw new UserError(`the node ${nodes[index]} ${obstacles[index]}`);
}

// A node serves one connection at a time, so only a free one notices that ours has ended and closes its side.
function obstacleAt(node: string): Promise<string | undefined> {
  const colon = node.lastIndexOf(":");
  const [host, port] = [node.slice(0, colon), Number(node.slice(colon + 1))];
  if (host.includes(":") || port < 1 || port > 65_535) return Promise.resolve("is not an IPv4 HOST:PORT: check --rpc");

  return new Promise((resolve) => {
    const socket = connect({ host, port, family: 4, allowHalfOpen: true }, () => socket.end());
    const timer = setTimeout(() => {
      if (socket.connecting) settle("does not answer: check that its machine is up and that no firewall is between");
      else settle("is busy, and takes one model at a time: stop the other, or start a second node on another port");
    }, ANSWER_MS);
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
