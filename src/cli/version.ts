import project from "../../package.json";
import pins from "../../third_party/llama.cpp.json";
import { embeddedRuntime } from "../runtime/embedded.ts";
import { flagCommand, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { toggle } from "./flags/readers.ts";

const JSON_OUTPUT = flag("--json", toggle, "Print JSON, with llama.cpp's version, the patches and the libraries");

export const version = flagCommand({
  name: "version",
  summary: "Print the version",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const { name, version } = project;
    if (!flags.get(JSON_OUTPUT)) return console.log(`${name} ${version}`);
    const { patches, libraries, bridgeAbi } = (await embeddedRuntime()).manifest;
    printJson({ name, version, bun: Bun.version, bridgeAbi, pin: pins, patches, libraries });
  },
});
