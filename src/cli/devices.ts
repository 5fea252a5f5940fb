import type { CommandModule } from "yargs";

export const devices: CommandModule = {
  command: "devices",
  describe: false,
  handler() {
    throw new Error("engine devices is not written yet");
  },
};
