import type { CommandModule, InferredOptionTypes, Options } from "yargs";
import { messageOf, UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { WEIGHT_TYPES } from "../models/synthetic/noise.ts";

const OPTIONS = {
  vocab: { type: "string", describe: "A GGUF file to take the tokenizer from; tiny shapes need none" },
  template: { type: "string", describe: "A Jinja chat template file" },
  layers: { type: "number", describe: "Make a real shape shorter, with this many layers" },
  type: { choices: WEIGHT_TYPES, describe: "One type for all matrices, in place of the shape's own types" },
  "head-type": { choices: WEIGHT_TYPES, describe: "The type of the output matrix, or of a tied embedding" },
  hadamard: { type: "boolean", default: false, describe: "Stamp the Q4_0 weights as Hadamard-rotated" },
  seed: { type: "number", default: 1, describe: "The same seed gives the same file" },
} as const satisfies Record<string, Options>;

export const synth: CommandModule<object, InferredOptionTypes<typeof OPTIONS> & { shape: string; out: string }> = {
  command: "synth <shape> <out>",
  describe: "Write a model with random weights, for benchmarks and tests",
  builder: (yargs) =>
    yargs
      .parserConfiguration({ "duplicate-arguments-array": false })
      .positional("shape", {
        type: "string",
        demandOption: true,
        describe:
          "A real one such as qwen3.8-27b or gpt-oss-20b, or a tiny one such as dense: see docs/benchmarking.md",
      })
      .positional("out", { type: "string", demandOption: true, describe: "The GGUF file to write" })
      .options(OPTIONS),
  async handler({ shape, out, vocab, template, layers, type, headType, hadamard, seed }) {
    const { isShapeName, SHAPES } = await import("../models/synthetic/shapes.ts");
    const { writeSynthetic } = await import("../models/synthetic/write.ts");
    if (!isShapeName(shape)) {
      throw new UserError(`there is no shape named ${shape}: choose from ${Object.keys(SHAPES).join(", ")}`, 2);
    }
    if ("real" in SHAPES[shape] && !vocab) {
      throw new UserError(`${shape} needs a real vocabulary to have its real speed: give --vocab a Qwen GGUF file`, 2);
    }
    if (!Number.isInteger(seed)) throw new UserError("--seed takes a whole number", 2);
    const path = userPath(out);
    if (await Bun.file(path).exists()) throw new UserError(`${path} exists: remove it, or name another file`);

    const vocabulary = vocab && userPath(vocab);
    const options = {
      vocabulary,
      template: template && (await readTemplate(template)),
      layers,
      type,
      headType,
      hadamard,
      seed,
    };
    await writeSynthetic(path, shape, options).catch((error) => {
      throw error instanceof UserError ? error : new UserError(`${path} cannot be written: ${messageOf(error)}`);
    });
    console.log(path);
  },
};

function readTemplate(path: string): Promise<string> {
  return Bun.file(userPath(path))
    .text()
    .catch((error) => {
      throw new UserError(`--template ${path} cannot be read: ${messageOf(error)}`);
    });
}
