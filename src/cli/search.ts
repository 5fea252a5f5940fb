import { log } from "../common/support/log.ts";
import { hubSettings } from "../models/hub/settings.ts";
import { inert } from "../tools/terminal/screen.ts";
import { columns } from "./devices/columns.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import * as read from "./flags/readers.ts";

const OPTIONS = {
  format: flag("--format", read.choice(["gguf", "safetensors"]), "The kind of files to look for (default: gguf)"),
  limit: flag("--limit", read.integer(1, 500), "The most repositories to list (default: 20)"),
};

export const search = flagCommand({
  name: "search",
  summary: "Search Hugging Face for models",
  usage: "WORD... [flags]",
  operands: { "WORD...": "Parts of a repository's name" },
  examples: [["engine search qwen coder", "List such repositories, the most downloaded first"]],
  flags: { Options: { ...OPTIONS, JSON_OUTPUT } },
  async run(flags, ...words) {
    const { searchHub } = await import("../models/hub/search.ts");
    const [query, format] = [words.join(" "), flags.get(OPTIONS.format) ?? "gguf"];
    const found = await searchHub(hubSettings(), { query, tags: [format] }, flags.get(OPTIONS.limit) ?? 20);
    if (flags.get(JSON_OUTPUT)) return printJson(found);
    if (!found[0])
      return log.info(
        `No repository with ${format} files has "${query}" in its name: try fewer words, or another --format`,
      );
    const rows = found.map(({ name, downloads, task, gated }) => [
      name,
      downloads.toLocaleString("en"),
      [task, gated && "needs HF_TOKEN"].filter(Boolean).join(", "),
    ]);
    console.log(inert(columns([["NAME", "DOWNLOADS", "ABOUT"], ...rows])));
    log.info(`engine inspect -hf ${found[0].name} shows which of its files fit this machine`);
  },
});
