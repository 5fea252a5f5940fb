import { log } from "../common/support/log.ts";
import { flagCommand } from "./flags/command.ts";
import { ADDRESS, addressOf, ask, modelsInMemory } from "./running-server.ts";

export const stop = flagCommand({
  name: "stop",
  summary: "Have a running server unload models, once their requests have finished",
  usage: "[MODEL...] [flags]",
  operands: { "[MODEL...]": "Names from `engine ps` (default: all)" },
  flags: { Options: ADDRESS },
  async run(flags, ...given) {
    const names = given.length > 0 ? given : (await modelsInMemory(flags)).map(({ id }) => id);
    if (names.length === 0) log.info("No model is loaded");
    for (const name of names) {
      // The name is looked up first, because a server with one model would unload it under any name, even a mistyped one.
      const { id } = await ask<{ id: string }>(addressOf(flags), `/v1/models/${encodeURIComponent(name)}`);
      await ask(addressOf(flags), "/models/unload", { model: id });
      log.info(`unloaded ${id}`);
    }
  },
});
