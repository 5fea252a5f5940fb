import type { CommandModule } from "yargs";

export const bench: CommandModule = {
  command: "bench",
  describe: false,
  handler() {
    throw new Error("engine bench is not written yet");
  },
};
