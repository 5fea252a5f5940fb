import { UsageError } from "../common/support/errors.ts";
import { fetchModel } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { withoutVariables } from "./flags/flag.ts";
import { SOURCE } from "./flags/model-flags.ts";

const REPOSITORY = withoutVariables(SOURCE.repository);

export const pull = flagCommand({
  name: "pull",
  summary: "Download a model from Hugging Face, or update it",
  usage: "MODEL [flags]",
  operands: { "[MODEL]": "In place of -hf: a name from `engine models`, OWNER/NAME or OWNER/NAME:QUANT" },
  examples: [
    ["engine pull qwen3.8:27b", "Download a suggested model with its drafter"],
    ["engine pull Qwen/Qwen3-0.6B-GGUF:Q8_0", "Download it and print the path of its GGUF file"],
  ],
  flags: { Options: { REPOSITORY, token: SOURCE.token, JSON_OUTPUT } },
  async run(flags, ...operands) {
    const [repository, ...more] = [...operands, ...flags.all(REPOSITORY)];
    if (!repository || more.length > 0)
      throw new UsageError("name one model: engine pull OWNER/NAME[:QUANT], or a name from engine models");
    const { name, path, projector = null } = await fetchModel({ repository }, flags, { refresh: true });
    printResult(flags, { name, path, projector }, path);
  },
});
