import { expect, test } from "bun:test";
import { join } from "node:path";
import { GiB } from "../../src/common/support/units.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { TARGETS } from "./targets.ts";

const { SEED = "1", RUNS = "300" } = process.env;

/** A second of CPU time for ten runs is a bound on hangs, not on speed. */
const LIMITED = `ulimit -c 0; ulimit -d ${GiB / 1024}; ulimit -t ${60 + Math.ceil(Number(RUNS) / 10)}; exec "$@"`;

test.each(Object.keys(TARGETS))("a damaged %s is read or refused in words, within 1 GiB", async (target) => {
  const folder = scratchFolder();
  const command = [process.execPath, join(import.meta.dir, "run.ts"), target, folder, SEED, RUNS];
  const env = { ENGINE_DATA_DIR: folder };
  const { code, stdout, stderr } = await runEngine(["-c", LIMITED, "sh", ...command], { executable: "/bin/sh", env });
  expect(code, stderr.slice(Math.max(0, stderr.lastIndexOf("\nrun ")))).toBe(0);
  const { refused, faults } = JSON.parse(stdout);
  expect(faults).toEqual([]);
  // Otherwise the damage never reached the parser, or never got past its first check.
  if (!target.includes("cache")) expect(refused).toBeWithin(1, Number(RUNS));
});
