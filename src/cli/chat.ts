import type { CommandModule } from "yargs";

export const run: CommandModule = {
  command: "run",
  describe: false,
  handler() {
    throw new Error("engine run is not written yet");
  },
};
