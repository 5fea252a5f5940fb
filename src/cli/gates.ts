import type { CommandModule } from "yargs";

export const gates: CommandModule = {
  command: "gates",
  describe: false,
  handler() {
    throw new Error("engine gates is not written yet");
  },
};
