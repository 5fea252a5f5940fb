import type { CommandModule } from "yargs";

export const inspect: CommandModule = {
  command: "inspect",
  describe: false,
  handler() {
    throw new Error("engine inspect is not written yet");
  },
};
