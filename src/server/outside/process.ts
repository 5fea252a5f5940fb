import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import type { Kept } from "../../common/protocol/keeper.ts";
import { attempt } from "../../common/support/attempt.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { logOutput } from "../../common/support/log.ts";
import { SecretFilter, type Secrets } from "../../common/support/secrets.ts";
import { selfCommand } from "../../common/support/self.ts";
import { type Family, familyOf } from "../../common/system/children.ts";
import { requireRoom } from "../../models/room.ts";
import { type Launch, withMacro } from "./spec.ts";

/** An outside server's command, running under a keeper. */
export class OutsideProcess {
  /** Why it ended, once it has. */
  cause?: string;
  readonly ended: Promise<string>;
  private readonly keeper;
  private output = "";

  constructor(name: string, launch: Launch, port: number, secrets: Secrets) {
    requireProgram(launch);
    requireRoom(name, launch.bytes ?? 0);
    const fill = (word: string) => withMacro(word, "PORT", port);
    const kept: Kept = {
      command: launch.command.map(fill),
      stopCommand: launch.stopCommand?.map(fill),
      environment: Object.fromEntries(Object.entries(launch.environment).map(([key, value]) => [key, fill(value)])),
      folder: launch.folder,
      stopSeconds: launch.stopSeconds,
    };
    const [program, ...args] = selfCommand("__keeper");
    // Detached, so that it outlives a signal to our whole group for long enough to end the server's.
    this.keeper = spawn(program, args, { detached: true, windowsHide: true });
    this.keeper.stdin.on("error", () => {}).write(`${JSON.stringify(kept)}\n`);
    const filter = new SecretFilter(secrets);
    const show = (shown: string) => {
      this.output = (this.output + shown).slice(-1000);
      logOutput(name, shown);
    };
    this.keeper.stderr.setEncoding("utf8").on("data", (chunk: string) => show(filter.pass(chunk)));
    this.keeper.stderr.on("end", () => show(filter.rest()));
    this.ended = Promise.all([this.follow(), once(this.keeper, "close")])
      .then(([how]) => how || "its keeper was killed", messageOf)
      .then((cause) => (this.cause = cause));
  }

  /** The last line that it wrote, which often says why it failed. */
  get lastLine(): string {
    return this.output.trim().split("\n").at(-1)?.slice(-300) ?? "";
  }

  async stop(): Promise<void> {
    this.keeper.stdin.end();
    await this.ended;
  }

  /** Reads how the command has ended. A keeper that was killed says nothing, and has left the command's group to us. */
  private async follow(): Promise<string | undefined> {
    const lines: string[] = [];
    let family: Family | undefined;
    for await (const line of createInterface(this.keeper.stdout)) {
      if (lines.push(line) === 1 && Number(line) > 1) family = familyOf(Number(line));
    }
    family?.kill();
    return lines[1];
  }
}

/** The first port from `first` on that nothing listens on and that is not `claimed`, or any such for 0. */
export function freePort(claimed: ReadonlySet<number>, first = 0): number {
  for (let tried = 0; first + tried < 65_536; tried++) {
    const address = { hostname: "0.0.0.0", port: first && first + tried, exclusive: true };
    const listener = attempt(() => Bun.listen({ ...address, socket: { data() {} } }));
    // Listening fails if the port is taken.
    if (!listener) continue;
    const { port } = listener;
    listener.stop();
    if (!claimed.has(port)) return port;
  }
  throw new UserError(`no port from ${first} on is free`);
}

function requireProgram({ command: [program = ""], environment, folder, install }: Launch): void {
  if (Bun.which(program, { PATH: environment.PATH ?? process.env.PATH, cwd: folder })) return;
  const problem = /[/\\]/.test(program) ? "is not an executable file" : "is not on the PATH";
  throw new UserError(`${program} ${problem}: ${install ?? "check the model's command"}`);
}
