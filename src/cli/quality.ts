import type { CommandModule } from "yargs";

export const quality: CommandModule = {
  command: "quality",
  describe: false,
  handler() {
    throw new Error("engine quality is not written yet");
  },
};
