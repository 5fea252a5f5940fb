import { messageOf, UsageError, UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { readUserText } from "../common/support/user-text.ts";
import { WEIGHT_TYPES } from "../models/synthetic/noise.ts";
import { flagCommand } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import * as read from "./flags/readers.ts";

const weightType = read.choice(WEIGHT_TYPES, "TYPE");

const OPTIONS = {
  vocabulary: flag("--vocab", read.path(), "A GGUF file to take the tokenizer from; tiny shapes need none"),
  template: flag("--template", read.path(), "A Jinja chat template file"),
  layers: flag("--layers", read.integer(1), "Make a real shape shorter, with this many layers"),
  type: flag(
    "--type",
    weightType,
    `One type for all matrices, in place of the shape's own: ${WEIGHT_TYPES.join(", ")}`,
  ),
  headType: flag("--head-type", weightType, "The type of the output matrix, or of a tied embedding"),
  hadamard: flag("--hadamard", read.toggle, "Stamp the Q4_0 weights as Hadamard-rotated"),
  skew: flag(
    "--skew",
    read.decimal(1),
    "Make routers favour some experts: 1 is even (default), 2.5 is strongly skewed",
  ),
  seed: flag("--seed", read.seed, "The same seed gives the same file (default: 1)"),
};

export const synth = flagCommand({
  name: "synth",
  summary: "Write a model with random weights, for benchmarks and tests",
  usage: "SHAPE OUT [flags]",
  operands: {
    SHAPE: "A real one such as qwen3.8-27b or gpt-oss-20b, or a tiny one such as dense: see docs/benchmarking.md",
    OUT: "The GGUF file to write",
  },
  flags: { Options: OPTIONS },
  async run(flags, shape, out) {
    const [vocabulary, template] = [flags.get(OPTIONS.vocabulary), flags.get(OPTIONS.template)];
    const { isShapeName, SHAPES } = await import("../models/synthetic/shapes.ts");
    const { writeSynthetic } = await import("../models/synthetic/write.ts");
    if (!isShapeName(shape)) {
      throw new UsageError(`there is no shape named ${shape}: choose from ${Object.keys(SHAPES).join(", ")}`);
    }
    if ("real" in SHAPES[shape] && !vocabulary) {
      throw new UsageError(`${shape} needs a real vocabulary to have its real speed: give --vocab a Qwen GGUF file`);
    }
    const path = userPath(out);
    if (await Bun.file(path).exists()) throw new UserError(`${path} exists: remove it, or name another file`);

    const options = {
      vocabulary,
      template: template && readUserText(template),
      layers: flags.get(OPTIONS.layers),
      type: flags.get(OPTIONS.type),
      headType: flags.get(OPTIONS.headType),
      hadamard: flags.get(OPTIONS.hadamard) ?? false,
      skew: flags.get(OPTIONS.skew),
      seed: flags.get(OPTIONS.seed) ?? 1,
    };
    await writeSynthetic(path, shape, options).catch((error) => {
      throw error instanceof UserError ? error : new UserError(`${path} cannot be written: ${messageOf(error)}`);
    });
    console.log(path);
  },
});
