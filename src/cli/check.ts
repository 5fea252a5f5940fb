import type { CommandModule } from "yargs";

export const check: CommandModule = {
  command: "check",
  describe: false,
  handler() {
    throw new Error("engine check is not written yet");
  },
};
