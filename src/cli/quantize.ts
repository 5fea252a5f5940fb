import type { CommandModule } from "yargs";

export const quantize: CommandModule = {
  command: "quantize",
  describe: false,
  handler() {
    throw new Error("engine quantize is not written yet");
  },
};
