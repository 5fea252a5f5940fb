import type { CommandModule } from "yargs";

export const pull: CommandModule<object, { model: string; json: boolean }> = {
  command: "pull <model>",
  describe: "Download a model from Hugging Face, or update it",
  builder: (yargs) =>
    yargs
      .positional("model", { type: "string", demandOption: true, describe: "OWNER/NAME or OWNER/NAME:QUANT" })
      .option("json", { type: "boolean", default: false, describe: "Print its name and files as JSON" })
      .example("$0 pull Qwen/Qwen3-0.6B-GGUF:Q8_0", "Download it and print the path of its GGUF file"),
  async handler({ model, json }) {
    const { resolveModel } = await import("../models/resolve.ts");
    const { name, path, projector = null } = await resolveModel({ repository: model }, { refresh: true });
    console.log(json ? JSON.stringify({ name, path, projector }, null, 2) : path);
  },
};
