import { mkdtempDisposable, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { quote } from "shlex";
import { stopSignals } from "../../common/system/signals.ts";
import type { Agent, Target } from "./agents.ts";

/** Runs an agent on this terminal, and gives its exit code. */
export async function runAgent(program: string, agent: Agent, target: Target, ownArgs: string[]): Promise<number> {
  await using folder = await mkdtempDisposable(join(tmpdir(), "engine-launch-"));
  const { args, environment, files = {} } = agent.invocation(target, folder.path);
  for (const [path, content] of Object.entries(files)) await writeFile(path, JSON.stringify(content), { mode: 0o600 });
  const env = { ...process.env, ...environment };
  const child = Bun.spawn([program, ...args, ...ownArgs], { env, stdio: ["inherit", "inherit", "inherit"] });
  // The terminal sends Ctrl-C to the agent too, for which it often means only to stop a reply.
  for (const signal of stopSignals()) process.on(signal, () => signal === "SIGINT" || child.kill(signal));
  return await child.exited;
}

/** A shell script that does what `runAgent` would, with the agent's files in the current folder. */
export function scriptFor(program: string, agent: Agent, target: Target, ownArgs: string[]): string {
  const { args, environment, files = {} } = agent.invocation(target, "engine-launch");
  const written = Object.entries(files).map(
    ([path, content]) => `printf %s ${quote(JSON.stringify(content))} > ${path}`,
  );
  const words = [
    ...Object.entries(environment).map(([name, value]) => `${name}=${quote(value)}`),
    [program, ...args, ...ownArgs].map(quote).join(" "),
  ];
  return [...(written.length > 0 ? ["mkdir -p engine-launch", ...written] : []), words.join(" \\\n  ")].join("\n");
}
