import type { CommandModule } from "yargs";

export const runtime: CommandModule = {
  command: "runtime",
  describe: false,
  handler() {
    throw new Error("engine runtime is not written yet");
  },
};
