import type { CommandModule } from "yargs";
import { UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { QUANTIZATION_TYPES, quantizationType } from "../models/quantize/types.ts";

interface Options {
  source: string;
  output: string;
  type: string;
  hadamard?: boolean;
  imatrix?: string;
  threads?: number;
}

const TYPES = QUANTIZATION_TYPES.join(", ").toLowerCase();

export const quantize: CommandModule<object, Options> = {
  command: "quantize <source> <output>",
  describe: "Write a smaller copy of a model",
  builder: (yargs) =>
    yargs
      .parserConfiguration({ "duplicate-arguments-array": false })
      .positional("source", { type: "string", demandOption: true, describe: "A GGUF file or a safetensors folder" })
      .positional("output", { type: "string", demandOption: true, describe: "The GGUF file to write" })
      .options({
        type: { type: "string", demandOption: true, requiresArg: true, describe: `One of ${TYPES}` },
        hadamard: { type: "boolean", describe: "Rotate the weights first (only with q4_0)" },
        imatrix: { type: "string", requiresArg: true, describe: "An importance matrix from llama-imatrix" },
        threads: { alias: "t", type: "number", requiresArg: true, describe: "Threads to use (default: all)" },
      }),
  async handler({ source, output, hadamard, imatrix, threads, ...options }) {
    const type = quantizationType(options.type);
    if (!type) throw new UserError(`--type ${options.type} is unknown: use one of ${TYPES}`, 2);
    if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1 && threads <= 1024)) {
      throw new UserError("--threads must be a whole number from 1 to 1024", 2);
    }
    const job = { source, output: userPath(output), type, hadamard, imatrix: imatrix && userPath(imatrix), threads };
    await (await import("../models/quantize/command.ts")).runQuantizeCommand(job);
  },
};
