import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { inert } from "../tools/terminal/screen.ts";
import { columns } from "./devices/columns.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { ADDRESS, modelsInMemory } from "./running-server.ts";

export const ps = flagCommand({
  name: "ps",
  summary: "List the models that a running server has in memory",
  flags: { Options: { ...ADDRESS, JSON_OUTPUT } },
  async run(flags) {
    const models = await modelsInMemory(flags);
    if (flags.get(JSON_OUTPUT)) return printJson(models);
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
});
