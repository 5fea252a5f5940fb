import type { CommandModule } from "yargs";

export const serve: CommandModule = {
  command: "serve",
  describe: false,
  handler() {
    throw new Error("engine serve is not written yet");
  },
};
