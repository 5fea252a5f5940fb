import type { CommandModule } from "yargs";
import { formatBytes } from "../common/support/units.ts";
import { hubSettings } from "../models/hub/settings.ts";

export const rm: CommandModule<object, { models: string[] }> = {
  command: "rm <models..>",
  describe: "Remove downloaded or converted models",
  builder: (yargs) =>
    yargs.positional("models", {
      type: "string",
      array: true,
      demandOption: true,
      describe: "Names from `engine list`. Without :QUANT, every quantization goes",
    }),
  async handler({ models }) {
    const { storedName } = await import("../models/hub/inventory.ts");
    const { removeModel } = await import("../models/hub/remove.ts");
    for (const name of models) {
      for (const model of await removeModel(hubSettings(), name)) {
        console.log(`Removed ${storedName(model)} (${model.kind}, ${formatBytes(model.bytes)})`);
      }
    }
  },
};
