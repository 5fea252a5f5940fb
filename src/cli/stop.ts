import type { CommandModule } from "yargs";
import { log } from "../common/support/log.ts";
import { ask, modelsInMemory, type ServerAddress, withAddress } from "./running-server.ts";

export const stop: CommandModule<object, ServerAddress & { models: string[] }> = {
  command: "stop [models..]",
  describe: "Have a running server unload models, once their requests have finished",
  builder: (yargs) =>
    withAddress(yargs).positional("models", {
      type: "string",
      array: true,
      default: [],
      defaultDescription: "all",
      describe: "Their names",
    }),
  async handler(options) {
    const names = options.models.length > 0 ? options.models : (await modelsInMemory(options)).map(({ id }) => id);
    if (names.length === 0) log.info("No model is loaded");
    for (const name of names) {
      // A server of one model takes any name for it on the route that unloads, and a mistyped one must not.
      const { id } = await ask<{ id: string }>(options, `/v1/models/${encodeURIComponent(name)}`);
      await ask(options, "/models/unload", { model: id });
      log.info(`unloaded ${id}`);
    }
  },
};
