import { UsageError } from "../common/support/errors.ts";
import { formatBytes } from "../common/support/units.ts";
import { hubSettings } from "../models/hub/settings.ts";
import { flagCommand } from "./flags/command.ts";
import { withoutVariables } from "./flags/flag.ts";
import { SOURCE } from "./flags/model-flags.ts";

// A LLAMA_ARG_HF_REPO that was set for a server must not choose what is deleted.
const REPOSITORY = { ...withoutVariables(SOURCE.repository), help: "A model from Hugging Face to remove" };

export const rm = flagCommand({
  name: "rm",
  summary: "Remove downloaded or converted models",
  usage: "MODEL...",
  operands: { "[MODEL...]": "Names from `engine list`. Without :QUANT, every quantization is removed" },
  flags: { Options: { REPOSITORY } },
  async run(flags, ...operands) {
    const names = [...operands, ...flags.all(REPOSITORY)];
    if (names.length === 0) throw new UsageError("name a model from engine list: engine rm MODEL...");
    const { storedName } = await import("../models/hub/inventory.ts");
    const { removeModel } = await import("../models/hub/remove.ts");
    for (const name of names) {
      for (const model of await removeModel(hubSettings(), name)) {
        console.log(`Removed ${storedName(model)} (${model.kind}, ${formatBytes(model.bytes)})`);
      }
    }
  },
});
