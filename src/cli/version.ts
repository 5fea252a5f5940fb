import type { CommandModule } from "yargs";
import project from "../../package.json";
import pins from "../../third_party/llama.cpp.json";
import { embeddedRuntime } from "../runtime/embedded.ts";

export const version: CommandModule<object, { json: boolean }> = {
  command: "version",
  describe: "Print the version",
  builder: { json: { type: "boolean", default: false, describe: "Also list the pin, patches and libraries" } },
  async handler({ json }) {
    if (!json) return console.log(`${project.name} ${project.version}`);
    const { patches, libraries, bridgeAbi } = (await embeddedRuntime()).manifest;
    const { name, version } = project;
    console.log(JSON.stringify({ name, version, bun: Bun.version, bridgeAbi, pin: pins, patches, libraries }, null, 2));
  },
};
