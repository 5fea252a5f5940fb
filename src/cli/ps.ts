import type { CommandModule } from "yargs";
import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { inert } from "../tools/terminal/screen.ts";
import { columns } from "./devices/columns.ts";
import { modelsInMemory, type ServerAddress, withAddress } from "./running-server.ts";

export const ps: CommandModule<object, ServerAddress & { json: boolean }> = {
  command: "ps",
  describe: "List the models that a running server has in memory",
  builder: (yargs) => withAddress(yargs).option("json", { type: "boolean", default: false, describe: "Print JSON" }),
  async handler(options) {
    const models = await modelsInMemory(options);
    if (options.json) return console.log(JSON.stringify(models, null, 2));
    if (models.length === 0) return log.info("No model is loaded");
    const rows = models.map(({ id, status, context_length: context, meta }) => [
      id,
      status.value,
      status.device ?? "",
      meta?.size ? formatBytes(meta.size) : "",
      `${context ?? ""}`,
      status.unloads_at ? `in ${Math.max(0, Math.round(status.unloads_at - Date.now() / 1000))} s` : "",
    ]);
    console.log(inert(columns([["NAME", "STATE", "DEVICE", "WEIGHTS", "CONTEXT", "UNLOADS"], ...rows])));
  },
};
