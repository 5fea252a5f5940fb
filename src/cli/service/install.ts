import { existsSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { UsageError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { isLoopback } from "../../common/support/loopback.ts";
import { selfCommand } from "../../common/support/self.ts";
import type { Systemd } from "../../tools/service/systemd.ts";
import { type ServicePlan, unitText } from "../../tools/service/unit.ts";
import { GENERAL } from "../flags/command.ts";
import type { Flags } from "../flags/flag.ts";
import { SOURCE } from "../flags/model-flags.ts";
import { flagsOf, parseFlags } from "../flags/parse.ts";
import { apiSettings, SERVER } from "../flags/server-flags.ts";
import { readsSwapConfig } from "../serve/catalog.ts";
import { keyPaths } from "../serve/key-sources.ts";
import { SERVE_FLAGS } from "../serve.ts";

/** systemd calls a service started once its program runs, so one that fails at once is watched for this long. */
const WATCH_MS = 1500;

/** The unit that runs `engine serve` with these arguments. A wrong flag is refused here, and not in the service's log. */
export function plannedUnit({ scope }: Systemd, args: string[]): { unit: string; flags: Flags } {
  const flags = parseFlags(args, flagsOf({ ...SERVE_FLAGS, GENERAL }));
  const secret = [SERVER.apiKeys, SERVER.adminKeys, SOURCE.token].find((flag) => flags.has(flag));
  if (secret) {
    const way =
      secret === SOURCE.token
        ? "save the token in ~/.cache/huggingface/token"
        : "use engine keys add, or --api-key-file";
    throw new UsageError(`every user of this machine could read ${secret.name} in the service's command line: ${way}`);
  }
  const plan: ServicePlan = {
    command: selfCommand("serve", ...args),
    folder: args.length > 0 ? process.cwd() : undefined,
    environment: process.env,
    account:
      scope === "system" ? { user: process.env.SUDO_USER || userInfo().username, groups: gpuGroups() } : undefined,
  };
  return { unit: unitText(plan), flags };
}

export async function installService(manager: Systemd, args: string[]): Promise<void> {
  const { unit, flags } = plannedUnit(manager, args);
  refuseLostKey(flags);
  const { host, port, tls } = apiSettings(flags, { apiKeys: [] }, readsSwapConfig(flags));
  await manager.install(unit);
  await Bun.sleep(WATCH_MS);
  if ((await manager.state()).state !== "active") {
    throw new UserError(`the service is installed, and failed to start: ${manager.logCommand} says why`);
  }
  log.info(
    `The ${manager.scope} service runs on ${host}, port ${port}${tls ? ", with HTTPS" : ""}. Its log: ${manager.logCommand}`,
  );
  if (!isLoopback(host) && !flags.has(SERVER.apiKeyFiles)) {
    log.info("Other machines can reach it. It asks them for a key once engine keys add has made one");
  }
  if (manager.scope === "user") log.info("To keep it running while you are logged out: loginctl enable-linger");
}

/** The service does not get this shell's variables. Someone who has a key in one would expect it to ask for that key. */
function refuseLostKey(flags: Flags): void {
  const variables = [SERVER.apiKeys, SERVER.adminKeys, SERVER.apiKeyFiles].flatMap(({ variables }) => variables);
  const set = variables.find((name) => process.env[name]);
  if (!set || flags.has(SERVER.apiKeyFiles) || keyPaths(flags).some(existsSync)) return;
  throw new UserError(`the service would not get ${set}, and so be open: run engine keys add NAME first, or unset it`);
}

/** systemd refuses to start a service with a group that does not exist. */
function gpuGroups(): string[] {
  const groups = readFileSync("/etc/group", "utf8").split("\n");
  return ["render", "video"].filter((name) => groups.some((line) => line.startsWith(`${name}:`)));
}
