import { mkdir } from "node:fs/promises";
import { Child } from "../../common/ipc/child.ts";
import type { NodeCalls, NodeJob } from "../../common/protocol/node.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { cachePath } from "../../common/support/paths.ts";
import { selfCommand } from "../../common/support/self.ts";
import { formatBytes } from "../../common/support/units.ts";
import { threadCount } from "../../common/system/cores.ts";
import { stopSignals } from "../../common/system/signals.ts";
import { type Address, availableAddress, exposureOf } from "./address.ts";
import { chooseOffer } from "./offer.ts";

interface NodeSettings {
  host: string;
  port: number;
  device: string;
  runtime?: string;
  threads?: number;
  cache: boolean;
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
    devices: devices.map(({ name }) => name),
    threads: threadCount(settings),
    cache: settings.cache ? await cacheFolder() : undefined,
  };

  log.warn(exposureOf(address));
  // The child is detached so that Ctrl-C does not kill it first, which would be reported as a crash.
  await using child = new Child(selfCommand("__node"), { environment: target.environment, logs: true, detached: true });
  const failure = child.connect<NodeCalls>().call("serve", job).catch(messageOf);
  void failure.then(() => child.kill());
  while (child.alive && !(await accepts(address))) await Bun.sleep(20);
  const offered = devices.map((each) => `${each.name} (${each.description.trim()}, ${formatBytes(each.totalBytes)})`);
  if (child.alive) log.info(`offering ${offered.join(" and ")} on ${job.endpoint}`);
  throw new UserError(`the process that held the devices failed (${await failure}): --verbose shows its log`);
}

async function cacheFolder(): Promise<string> {
  const folder = cachePath("node");
  await mkdir(folder, { recursive: true }).catch((error) => {
    throw new UserError(`--cache cannot use ${folder} (${messageOf(error)}): set ENGINE_CACHE_DIR`);
  });
  return folder;
}

async function accepts(address: Address): Promise<boolean> {
  const socket = await Bun.connect({ ...address, socket: { data() {} } }).catch(() => undefined);
  socket?.end();
  return socket !== undefined;
}
