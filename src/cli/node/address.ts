import { lookup } from "node:dns/promises";
import { isIPv6 } from "node:net";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";

export interface Address {
  hostname: string;
  port: number;
}

/**
 * Resolves the host and checks that the port is free. ggml takes only a numeric address, and gives no reason when it
 * cannot listen.
 */
export async function availableAddress(host: string, port: number): Promise<Address> {
  if (isIPv6(host)) throw new UsageError(`--host ${host} is an IPv6 address, and nodes speak only IPv4`);
  try {
    const { address: hostname } = await lookup(host, 4);
    const trial = Bun.listen({ hostname, port, socket: { data() {} } });
    const address = { hostname, port: trial.port };
    trial.stop(true);
    return address;
  } catch (error) {
    const busy = error instanceof Error && "code" in error && error.code === "EADDRINUSE";
    if (busy) throw new UserError(`port ${port} on ${host} is in use: stop what holds it, or choose another --port`);
    throw new UserError(`cannot listen on ${host}:${port} (${messageOf(error)}): check --host and --port`);
  }
}

/** Says who will be able to use a node at this address. */
export function exposureOf({ hostname, port }: Address): string {
  const lack = "a node has no authentication";
  if (hostname.startsWith("127.")) return `${lack}, so only this machine can reach this one: --host lets others in`;
  const risk = "can read the model and the prompts, and may be able to run code here";
  return `${lack}: whoever reaches ${hostname}:${port} ${risk}. Keep it to a network that you trust`;
}
