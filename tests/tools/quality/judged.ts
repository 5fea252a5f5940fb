import { join } from "node:path";
import type { Verdict } from "../../../src/tools/quality/judge.ts";
import { type Launch, runEngine } from "../../support/engine.ts";

/** About 450 tokens of plain English. */
export const PASSAGE = join(import.meta.dir, "passage.txt");

/** Runs `engine quality` over the passage, on the CPU unless `flags` say otherwise. A refusal throws. */
export function judged(model: string, base: string, ...flags: string[]): Promise<Verdict> {
  return judgedWith({}, model, base, ...flags);
}

/** The same with more environment variables. */
export async function judgedWith(
  env: Launch["env"],
  model: string,
  base: string,
  ...flags: string[]
): Promise<Verdict> {
  const files = ["-m", model, "--base", base, "--text", PASSAGE];
  const args = ["quality", ...files, "--json", "-t", "1", "--device", "cpu", ...flags];
  const { code, stdout, stderr } = await runEngine(args, { env });
  if (code !== 0) throw new Error(stderr);
  return JSON.parse(stdout);
}
