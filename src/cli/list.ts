import { log } from "../common/support/log.ts";
import { formatBytes } from "../common/support/units.ts";
import { hubSettings } from "../models/hub/settings.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";

export const list = flagCommand({
  name: "list",
  summary: "List the downloaded and converted models",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const { storedModels, storedName } = await import("../models/hub/inventory.ts");
    const stored = await storedModels(hubSettings());
    const models = stored.map((model) => ({
      name: storedName(model),
      kind: model.kind,
      bytes: model.bytes,
      path: model.path,
    }));
    if (flags.get(JSON_OUTPUT)) return printJson(models);
    if (models.length === 0)
      return log.info("No models yet: engine models suggests some, and engine pull downloads one");

    // The table has no borders, so that a script can cut out a name and pass it to another command.
    const width = Math.max(...models.map(({ name }) => name.length));
    const row = (name: string, kind: string, size: string) =>
      `${name.padEnd(width)}  ${kind.padEnd(11)}${size.padStart(11)}`;
    console.log(row("NAME", "KIND", "SIZE"));
    for (const { name, kind, bytes } of models) console.log(row(name, kind, formatBytes(bytes)));
  },
});
