import { UsageError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { QUANTIZATION_TYPES } from "../models/quantize/types.ts";
import { fetchModel, onlySource } from "./flags/chosen-model.ts";
import { flagCommand } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { MODEL_SOURCE } from "./flags/model-flags.ts";
import * as read from "./flags/readers.ts";

const TYPES = QUANTIZATION_TYPES.join(", ").toLowerCase();

const OPTIONS = {
  type: flag("--type", read.choice(QUANTIZATION_TYPES, "TYPE"), `One of ${TYPES}`),
  hadamard: flag("--hadamard", read.toggle, "Rotate the weights first (only with q4_0)"),
  imatrix: flag("--imatrix", read.path(), "An importance matrix from llama-imatrix"),
  threads: flag("-t --threads", read.integer(1, 1024), "Threads to use (default: all)"),
};

export const quantize = flagCommand({
  name: "quantize",
  summary: "Write a smaller copy of a model",
  usage: "MODEL OUT --type TYPE [flags]",
  operands: { OUT: "The GGUF file to write" },
  flags: { Model: MODEL_SOURCE, Options: OPTIONS },
  async run(flags, out) {
    const source = onlySource(flags);
    const type = flags.get(OPTIONS.type);
    if (!type) throw new UsageError(`--type is missing: give one of ${TYPES}`);
    const job = {
      output: userPath(out),
      type,
      hadamard: flags.get(OPTIONS.hadamard),
      imatrix: flags.get(OPTIONS.imatrix),
      threads: flags.get(OPTIONS.threads),
    };
    const { runQuantizeCommand } = await import("../models/quantize/command.ts");
    await runQuantizeCommand(job, async () => (await fetchModel(source, flags, { projector: false })).path);
  },
});
