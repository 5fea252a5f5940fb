import { basename, join } from "node:path";
import { Type } from "@sinclair/typebox";
import { namesIn } from "../../hub/cache.ts";
import type { Checkpoint } from "../checkpoint.ts";
import type { Keys } from "../keys.ts";
import { TokenizerConfig } from "./files.ts";

/** The keys of a model's chat templates. As in `transformers`, template files win over the tokenizer's settings. */
export async function templateKeys(checkpoint: Checkpoint, config: TokenizerConfig): Promise<Keys> {
  const found =
    (await templateFiles(checkpoint)) ??
    config.chat_template ??
    (await checkpoint.optionalJson("chat_template.json", Type.Pick(TokenizerConfig, ["chat_template"])))?.chat_template;
  const templates = typeof found === "string" ? [{ name: "default", template: found }] : (found ?? []);
  const suffix = (name: string) => (name === "default" ? "" : `.${name.replace(/\W/g, "_")}`);
  return Object.fromEntries(
    templates.map(({ name, template }) => [`tokenizer.chat_template${suffix(name)}`, template]),
  );
}

async function templateFiles(checkpoint: Checkpoint): Promise<TokenizerConfig["chat_template"]> {
  const main = checkpoint.file("chat_template.jinja");
  if (!(await main.exists())) return undefined;
  const folder = "additional_chat_templates";
  const others = namesIn(join(checkpoint.folder, folder))
    .filter((name) => name.endsWith(".jinja") && !name.startsWith("."))
    .map(async (name) => ({
      name: basename(name, ".jinja"),
      template: await checkpoint.file(join(folder, name)).text(),
    }));
  return [{ name: "default", template: await main.text() }, ...(await Promise.all(others))];
}
