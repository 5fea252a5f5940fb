import { UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { Systemd } from "../tools/service/systemd.ts";
import { commandGroup, flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { type Flags, flag } from "./flags/flag.ts";
import { toggle } from "./flags/readers.ts";

const SYSTEM = flag(
  "--system",
  toggle,
  "The system's service, which starts at boot and needs sudo (default: the user's own)",
);
const PRINT = flag("--print", toggle, "Print the unit, and install nothing");

/** The one that `--system` names. Without that flag it is the user's, unless only the system has the service. */
function managerOf(flags: Flags): Systemd {
  const [user, system] = [new Systemd("user"), new Systemd("system")];
  return (flags.get(SYSTEM) ?? (system.installed && !user.installed)) ? system : user;
}

function requireRights({ scope }: Systemd, command: string): void {
  if (scope === "system" && process.getuid?.() !== 0) {
    throw new UserError(`the system's service needs root: run sudo engine service ${command} --system`);
  }
}

const install = flagCommand({
  name: "service install",
  summary: "Have systemd serve the downloaded models, from now on",
  usage: "[flags] [-- FLAGS OF SERVE]",
  passesOn: true,
  examples: [
    ["engine service install", "Serve on http://127.0.0.1:8000 while you are logged in"],
    ["sudo engine service install --system -- --host 0.0.0.0", "Serve the network from boot, as the user who ran sudo"],
  ],
  flags: { Options: { SYSTEM, PRINT } },
  async run(flags) {
    const { installService, plannedUnit } = await import("./service/install.ts");
    const manager = managerOf(flags);
    if (flags.get(PRINT)) return console.log(plannedUnit(manager, flags.passedOn).unit.trimEnd());
    requireRights(manager, "install");
    await installService(manager, flags.passedOn);
  },
});

const status = flagCommand({
  name: "service status",
  summary: "Say whether the service is installed and running",
  flags: { Options: { SYSTEM, JSON_OUTPUT } },
  async run(flags) {
    const manager = managerOf(flags);
    const { installed, scope, unitFile: unit, logCommand } = manager;
    const found = installed ? await manager.state() : undefined;
    const text = found
      ? `The ${scope} service is ${found.state}${found.enabled ? "" : ", and does not start by itself"}.\nUnit: ${unit}\nLog:  ${logCommand}`
      : "No service is installed: engine service install sets one up.";
    printResult(flags, { installed, scope, unit, ...found }, text);
    // This is the code of `systemctl status` for a service that does not run.
    if (found?.state !== "active") process.exitCode = 3;
  },
});

const uninstall = flagCommand({
  name: "service uninstall",
  summary: "Stop the service and remove it. Models and keys stay",
  flags: { Options: { SYSTEM } },
  async run(flags) {
    const manager = managerOf(flags);
    if (!manager.installed) return log.info("No service is installed");
    requireRights(manager, "uninstall");
    await manager.uninstall();
    log.info(`Removed ${manager.unitFile}. Models and keys stay`);
  },
});

export const service = commandGroup("service", "Run the server as a systemd service", [status, install, uninstall]);
