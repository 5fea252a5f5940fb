import { UserError } from "../../src/common/support/errors.ts";

/** Runs a program to its end and returns what it printed. A failure throws with all of its output. */
export async function run(command: string[], cwd?: string): Promise<string> {
  const child = Bun.spawn(command, { cwd, stdout: "pipe", stderr: "pipe" });
  const [output, errors, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  if (code !== 0) throw new UserError(`${command.join(" ")} failed:\n${output}${errors}`);
  return output;
}

/** Runs a script's body, printing a `UserError` without a stack. */
export async function script(body: () => Promise<unknown>): Promise<void> {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    console.error(`error: ${error.message}`);
    process.exit(error.exitCode);
  }
}
