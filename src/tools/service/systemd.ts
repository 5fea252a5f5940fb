import { existsSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../common/support/atomic.ts";
import { UserError } from "../../common/support/errors.ts";
import { userPath } from "../../common/support/paths.ts";
import { MARK } from "./unit.ts";

const UNIT = "engine.service";

/** What systemd says of the service. `state` is its `ActiveState`, such as `active` or `failed`. */
export interface ServiceState {
  state: string;
  enabled: boolean;
  pid?: number;
}

/** The service as one of systemd's managers has it: the user's own, or the system's. */
export class Systemd {
  readonly unitFile: string;
  private readonly scopeFlags: string[];

  constructor(readonly scope: "user" | "system") {
    const own = join(userPath(process.env.XDG_CONFIG_HOME || "~/.config"), "systemd/user");
    this.unitFile = join(scope === "user" ? own : "/etc/systemd/system", UNIT);
    this.scopeFlags = scope === "user" ? ["--user"] : [];
  }

  get installed(): boolean {
    return existsSync(this.unitFile);
  }

  /** The command that shows the service's log. */
  get logCommand(): string {
    return ["journalctl", ...this.scopeFlags, "-u", "engine"].join(" ");
  }

  /** Writes the unit and starts it, or restarts it if it runs. */
  async install(unit: string): Promise<void> {
    this.refuseForeignUnit();
    // This fails where no manager runs, before anything is written.
    await this.state();
    await writeAtomically(this.unitFile, (temporary) => Bun.write(temporary, unit));
    await this.systemctl("daemon-reload");
    await this.systemctl("enable", UNIT);
    await this.systemctl("restart", UNIT);
  }

  async uninstall(): Promise<void> {
    this.refuseForeignUnit();
    await this.systemctl("disable", "--now", UNIT);
    await rm(this.unitFile);
    await this.systemctl("daemon-reload");
  }

  async state(): Promise<ServiceState> {
    const shown = await this.systemctl("show", "--property=ActiveState,UnitFileState,MainPID", UNIT);
    const value = (name: string) => new RegExp(`^${name}=(.*)$`, "m").exec(shown)?.[1] ?? "";
    return {
      state: value("ActiveState"),
      enabled: value("UnitFileState") === "enabled",
      pid: Number(value("MainPID")) || undefined,
    };
  }

  private refuseForeignUnit(): void {
    if (!this.installed || readFileSync(this.unitFile, "utf8").startsWith(MARK)) return;
    throw new UserError(`engine service did not write ${this.unitFile}, and leaves it alone: move it away first`);
  }

  private async systemctl(...args: string[]): Promise<string> {
    const program = Bun.which("systemctl");
    if (!program) throw new UserError("engine service needs systemd, and systemctl is not on the PATH");
    const words = [...this.scopeFlags, ...args];
    const child = Bun.spawn([program, ...words], { stdio: ["ignore", "pipe", "pipe"] });
    const [output, fault, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
    if (code !== 0) throw new UserError(`systemctl ${words.join(" ")} failed: ${fault.trim()}`);
    return output;
  }
}
