import type { WarmProgress } from "../common/inference/shapes.ts";
import type { LoadSpec } from "../common/protocol/load.ts";
import { log } from "../common/support/log.ts";
import type { Progress } from "../common/support/progress.ts";
import { type ChosenModel, chosenModels } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { MODEL_FLAGS } from "./flags/model-flags.ts";
import { integer, path, toggle } from "./flags/readers.ts";

const OPTIONS = {
  check: flag("--check", toggle, "Compile nothing, and exit with 0 only if all is warm"),
  maxPrompt: flag("--max-prompt", integer(1), "Leave out the shapes of contexts longer than this"),
  shapes: flag("--shapes", path(), "Warm the shapes in this JSON file instead of the device's set"),
  JSON_OUTPUT,
};

interface Result extends WarmProgress {
  model: string;
  device: string;
  seconds: number;
}

export const warm = flagCommand({
  name: "warm",
  summary: "Tune and compile a model's kernels ahead of time",
  usage: "-m MODEL [-m MODEL...] [flags, as for serve]",
  flags: { Options: OPTIONS, ...MODEL_FLAGS },
  async run(flags) {
    const { readShapesFile } = await import("./warm/shapes-file.ts");
    const file = flags.get(OPTIONS.shapes);
    const scope = { maxPrompt: flags.get(OPTIONS.maxPrompt), shapes: file ? readShapesFile(file) : undefined };
    const results: Result[] = [];
    for (const model of await chosenModels(flags)) {
      const result = await warmOne(model, scope, flags.get(OPTIONS.check) ?? false);
      results.push(result);
      log.info(describe(result));
    }
    const sum = (field: "shapes" | "compiled" | "skipped" | "seconds") =>
      results.reduce((total, each) => total + each[field], 0);
    const totals = {
      shapes: sum("shapes"),
      compiled: sum("compiled"),
      skipped: sum("skipped"),
      seconds: sum("seconds"),
    };
    const allWarm = totals.compiled + totals.skipped === totals.shapes;
    if (flags.get(JSON_OUTPUT)) printJson({ warm: allWarm, ...totals, models: results });
    process.exitCode = allWarm ? 0 : 1;
  },
});

async function warmOne(
  { name, settings }: ChosenModel,
  warmUp: LoadSpec["warmUp"],
  checkOnly: boolean,
): Promise<Result> {
  const { onFirstPresent } = await import("../server/placement/first-present.ts");
  const worker = await import("../server/supervisor/warm.ts");
  const { startProgress } = await import("../common/support/progress.ts");
  const began = performance.now();
  let bar: Progress | undefined;
  const show = ({ shapes, skipped, compiled }: WarmProgress) => {
    bar ??= startProgress(`warming ${name}`, shapes, (count) => `${count} shapes`);
    bar.update(skipped + compiled);
  };
  return onFirstPresent(settings, async (found) => {
    const spec = { ...found, warmUp: { ...warmUp, tune: !checkOnly } };
    const work = checkOnly ? worker.checkWarmth(spec) : worker.warmUp(spec, show);
    const progress = await work.finally(() => bar?.stop());
    const seconds = Math.round(performance.now() - began) / 1000;
    return { model: name, device: spec.target.profile.name, ...progress, seconds };
  });
}

function describe({ model, device, shapes, compiled, skipped, seconds, inMemoryOnly }: Result): string {
  if (inMemoryOnly) return `this build of ${device} keeps no kernels on disk: serve ${model} with --warm block instead`;
  if (shapes === 0) return `${model} has nothing to compile on ${device}`;
  const cold = shapes - compiled - skipped;
  if (cold > 0) return `${model} is not warm on ${device}: ${cold} of ${shapes} shapes are cold`;
  return `${model} is warm on ${device}: ${compiled} shapes compiled and ${skipped} skipped in ${seconds.toFixed(1)} s`;
}
