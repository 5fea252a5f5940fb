import type { CommandModule } from "yargs";

export const pull: CommandModule = {
  command: "pull",
  describe: false,
  handler() {
    throw new Error("engine pull is not written yet");
  },
};
