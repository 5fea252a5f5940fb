import { Child } from "../../common/ipc/child.ts";
import type { NodeCalls, NodeJob } from "../../common/protocol/node.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import { formatBytes } from "../../common/support/units.ts";
import { threadCount } from "../../common/system/cores.ts";
import { stopSignals } from "../../common/system/signals.ts";
import type { NativeDevice } from "../../runtime/core/core.ts";
import { type Address, availableAddress, exposureOf } from "./address.ts";
import { chooseOffer } from "./offer.ts";
import { type CacheFlags, weightCacheOf } from "./weight-cache.ts";

interface NodeSettings extends CacheFlags {
  host: string;
  port: number;
  device: string;
  runtime?: string;
  threads?: number;
}

/**
 * Offers devices until a signal stops it. ggml's RPC server blocks its process, so it runs in a child that dies with
 * this one.
 */
export async function runNode(settings: NodeSettings): Promise<never> {
  for (const signal of stopSignals()) process.on(signal, () => process.exit(0));
  const address = await availableAddress(settings.host, settings.port);
  const { target, devices } = await chooseOffer(settings.device, settings.runtime);
  const job: NodeJob = {
    target,
    endpoint: `${address.hostname}:${address.port}`,
    devices,
    threads: threadCount(settings),
    cache: await weightCacheOf(settings, target.runtime.manifest.name),
  };

  log.warn(exposureOf(address));
  for (;;) log.warn(`${await hold(job, address)}: starting it again`);
}

/**
 * Runs the process that holds the devices, and returns why it ended. A driver's fault or a kernel's probe can end it, and
 * must not take the node away. Throws if it ends before it listens, since another would do the same.
 */
async function hold(job: NodeJob, address: Address): Promise<string> {
  // The child is detached so that Ctrl-C does not kill it first, which would be reported as a crash.
  const options = { environment: job.target.environment, logs: true, detached: true };
  await using child = new Child(selfCommand("__node"), options);
  const ending = child.connect<NodeCalls>().call("serve", job).catch(messageOf);
  void ending.then(() => child.kill());
  const failure = async () => `the process that held the devices failed (${await ending})`;
  while (!(await accepts(address))) {
    if (!child.alive) throw new UserError(`${await failure()}: --verbose shows its log`);
    await Bun.sleep(20);
  }
  log.info(`offering ${job.devices.map(describe).join(" and ")} on ${job.endpoint}`);
  return await failure();
}

function describe({ name, description, totalBytes }: NativeDevice): string {
  return `${name} (${description.trim()}, ${formatBytes(totalBytes)})`;
}

async function accepts(address: Address): Promise<boolean> {
  const socket = await Bun.connect({ ...address, socket: { data() {} } }).catch(() => undefined);
  // Under Wine a refused connection gives a socket too, which has no peer.
  const connected = Boolean(socket?.remotePort);
  socket?.end();
  return connected;
}
