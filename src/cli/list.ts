import type { CommandModule } from "yargs";
import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { hubSettings } from "../models/hub/settings.ts";

export const list: CommandModule<object, { json: boolean }> = {
  command: "list",
  describe: "List the downloaded and converted models",
  builder: { json: { type: "boolean", default: false, describe: "Print JSON, with each model's path" } },
  async handler({ json }) {
    const { storedModels, storedName } = await import("../models/hub/inventory.ts");
    const stored = await storedModels(hubSettings());
    const models = stored.map((model) => ({
      name: storedName(model),
      kind: model.kind,
      bytes: model.bytes,
      path: model.path,
    }));
    if (json) return console.log(JSON.stringify(models, null, 2));
    if (models.length === 0) return log.info("No models yet: engine pull OWNER/NAME downloads one");

    // Plain columns, so that a name can be cut out and passed on.
    const width = Math.max(...models.map(({ name }) => name.length));
    const row = (name: string, kind: string, size: string) =>
      `${name.padEnd(width)}  ${kind.padEnd(11)}${size.padStart(11)}`;
    console.log(row("NAME", "KIND", "SIZE"));
    for (const { name, kind, bytes } of models) console.log(row(name, kind, formatBytes(bytes)));
  },
};
