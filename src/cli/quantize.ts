import type { CommandModule } from "yargs";
import { QUANTIZATION_TYPES, quantizationType } from "../models/quantize/types.ts";
import { UserError } from "../support/errors.ts";
import { userPath } from "../support/paths.ts";

interface Options {
  source: string;
  output: string;
  type: string;
  imatrix?: string;
  threads?: number;
  child?: boolean;
}

export const quantize: CommandModule<object, Options> = {
  command: "quantize <source> <output>",
  describe: "Write a smaller copy of a model",
  builder: (yargs) =>
    yargs
      .positional("source", { type: "string", demandOption: true, describe: "The model to read" })
      .positional("output", { type: "string", demandOption: true, describe: "The GGUF file to write" })
      .options({
        type: { type: "string", demandOption: true, describe: QUANTIZATION_TYPES.join(", ").toLowerCase() },
        imatrix: { type: "string", requiresArg: true, describe: "An importance matrix from llama-imatrix" },
        threads: { alias: "t", type: "number", requiresArg: true, describe: "Threads to use (default: all)" },
        child: { type: "boolean", hidden: true },
      }),
  async handler(options) {
    const type = quantizationType(options.type);
    if (!type) throw new UserError(`--type ${options.type} is unknown: use one of ${QUANTIZATION_TYPES.join(", ")}`, 2);
    const imatrix = options.imatrix && userPath(options.imatrix);
    const job = {
      source: userPath(options.source),
      output: userPath(options.output),
      type,
      imatrix,
      threads: options.threads,
    };
    if (options.child) return (await import("../models/quantize/child.ts")).runQuantizeChild(job);
    await (await import("../models/quantize/index.ts")).quantizeModel(job);
  },
};
