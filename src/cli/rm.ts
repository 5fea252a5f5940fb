import type { CommandModule } from "yargs";

export const rm: CommandModule = {
  command: "rm",
  describe: false,
  handler() {
    throw new Error("engine rm is not written yet");
  },
};
