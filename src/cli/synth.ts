import type { CommandModule } from "yargs";

export const synth: CommandModule = {
  command: "synth",
  describe: false,
  handler() {
    throw new Error("engine synth is not written yet");
  },
};
