// What drafts from text would gain on a device that has no real weights to run:
// npm run replay-drafts -- --url ENGINE --costs MANIFEST [--repetitions 3]
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { Random } from "../src/common/support/random.ts";
import { drafting } from "../src/tools/bench/workloads/drafting.ts";
import { script } from "./build/shell.ts";
import { ReplayingClient } from "./replay/client.ts";

const { values } = parseArgs({
  options: { url: { type: "string" }, costs: { type: "string" }, repetitions: { type: "string", default: "3" } },
});

await script(async () => {
  const { url, costs, repetitions } = values;
  if (!url || !costs)
    throw new UserError("give an engine with a real model as --url, and a warm-up manifest as --costs");
  const { stepCosts } = await Bun.file(userPath(costs)).json();
  if (!stepCosts) throw new UserError(`${costs} has no stepCosts: run engine warm on the device, with drafts on`);

  const client = new ReplayingClient(url, stepCosts);
  const rows = [];
  for (let repetition = 0; repetition < Number(repetitions); repetition++) {
    const figures = await drafting.run({ client, random: new Random("replay", repetition) });
    rows.push(Object.fromEntries(figures.map(({ name, value }) => [name, `${value.toFixed(2)}×`])));
  }
  console.table(rows);
});
