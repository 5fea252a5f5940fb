import type { CommandModule } from "yargs";

export const node: CommandModule = {
  command: "node",
  describe: false,
  handler() {
    throw new Error("engine node is not written yet");
  },
};
