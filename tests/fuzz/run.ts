// Damages one target's files, one at a time, and prints each kind of fault: run.ts TARGET FOLDER SEED RUNS
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { UserError } from "../../src/common/support/errors.ts";
import { Random } from "../../src/common/support/random.ts";
import { damage, pick } from "./damage.ts";
import { TARGETS } from "./targets.ts";

const [name, folder, seed, runs] = process.argv.slice(2);
const read = await TARGETS[name](folder);
const files = readdirSync(folder, { recursive: true, encoding: "utf8" })
  .sort()
  .map((file) => join(folder, file))
  .filter((path) => statSync(path).isFile())
  .map((path) => ({ path, whole: readFileSync(path) }));
await read(files[0].path);

const faults = new Map<string, string>();
let refused = 0;
for (let run = 0; run < Number(runs); run++) {
  const random = new Random(seed, run);
  const { path, whole } = pick(random, files);
  writeFileSync(path, damage(random, path, whole));
  // If the process dies, this is the last that it said.
  console.error(`run ${run} on ${path}`);
  try {
    await read(path);
  } catch (error) {
    if (error instanceof UserError && error.message.length < 2000) refused++;
    else
      faults.set(`${error}`.replace(/\d+/g, "").slice(0, 60), `run ${run}: ${(error as Error).stack?.slice(0, 600)}`);
  }
  writeFileSync(path, whole);
}
console.log(JSON.stringify({ refused, faults: [...faults.values()] }));
