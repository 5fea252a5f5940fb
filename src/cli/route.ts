import type { CommandModule } from "yargs";

export const route: CommandModule = {
  command: "route",
  describe: false,
  handler() {
    throw new Error("engine route is not written yet");
  },
};
