import type { CommandModule } from "yargs";

export const list: CommandModule = {
  command: "list",
  describe: false,
  handler() {
    throw new Error("engine list is not written yet");
  },
};
