import { describe, expect, test } from "bun:test";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { flagSettings } from "../../../src/cli/flags/model-settings.ts";
import { flagsOf, parseFlags } from "../../../src/cli/flags/parse.ts";
import { offersOf } from "../../../src/cli/serve/offers.ts";
import { SERVE_FLAGS } from "../../../src/cli/serve.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { readConfig } from "../../../src/server/serving/config-file.ts";
import { scanFolder } from "../../../src/server/serving/models-folder.ts";
import { scratchFolder } from "../../support/scratch.ts";

function folderOf(...files: string[]): string {
  const folder = scratchFolder();
  for (const file of files) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), "weights");
  }
  return folder;
}

function configOf(config: object): string {
  const path = join(scratchFolder(), "models.json");
  writeFileSync(path, JSON.stringify(config, null, 2));
  return path;
}

const offers = async (...args: string[]) =>
  (await offersOf(parseFlags(args, flagsOf(SERVE_FLAGS)), new Metrics())).offers;

describe("a models folder", () => {
  test("it offers files, first shards and safetensors folders, and pairs a projector with its model", () => {
    const folder = folderOf(
      "a.gguf",
      "notes.txt",
      "._a.gguf",
      "a.imatrix.gguf",
      "maker/eyes/mtp-eyes.gguf",
      "mmproj-stray.gguf",
      ".trash/old.gguf",
      "big/big-00001-of-00002.gguf",
      "big/big-00002-of-00002.gguf",
      "maker/eyes/eyes.gguf",
      "maker/eyes/mmproj-f16.gguf",
      "Qwen3-0.6B/model.safetensors",
    );
    symlinkSync("/no/such/file", join(folder, "dangling"));
    expect(scanFolder(folder).map(({ name, args }) => [name, ...args])).toEqual([
      ["a"],
      ["Qwen3-0.6B"],
      ["big"],
      ["eyes", "--mmproj", join(folder, "maker/eyes/mmproj-f16.gguf")],
    ]);
  });

  test("namesakes are told apart by their folders", () => {
    expect(scanFolder(folderOf("x/model.gguf", "y/model.gguf")).map(({ name }) => name)).toEqual([
      "x/model",
      "y/model",
    ]);
  });

  test("an empty folder has no models, and a missing one is refused", () => {
    expect(scanFolder(folderOf("notes.txt"))).toEqual([]);
    expect(() => scanFolder("/no/such/folder")).toThrow("is not a folder");
  });
});

describe("a config file", () => {
  test("paths start at the file, in flags too, and a model's flags follow the shared ones", () => {
    const file = configOf({
      version: 1,
      flags: ["-np", 2, "-c", 512],
      models: {
        a: { path: "sub/a.gguf", flags: `-np 3 --mtp "my head.gguf" --chat-template-kwargs '{"a": 1}'` },
        b: { path: "~/b.gguf" },
      },
    });
    const [a, b] = readConfig(file);
    expect([a.source, b.source]).toEqual([
      { path: join(dirname(file), "sub/a.gguf") },
      { path: join(homedir(), "b.gguf") },
    ]);
    expect(a.args.at(-1)).toBe('{"a": 1}');
    expect(flagSettings(parseFlags(a.args, flagsOf(SERVE_FLAGS), a.folder))).toMatchObject({
      parallel: 3,
      contextSize: 512,
      draft: { path: join(dirname(file), "my head.gguf") },
    });
  });

  test("backslashes, dollars and percent signs in flags are text", () => {
    const flags = String.raw`-ot blk\.\d+$'=CPU' -a "50%41\" 'a\\b' ""`;
    const [{ args }] = readConfig(configOf({ models: { a: { hf: "x/a", flags } } }));
    expect(args).toEqual(["-ot", "blk\\.\\d+$=CPU", "-a", "50%41\\", "a\\\\b", ""]);
  });

  test("a shared idle time-out spares pinned models, and a listed model replaces the folder's", async () => {
    const file = configOf({
      idle_seconds: 60,
      models: { a: { hf: "x/a", pinned: true }, b: { hf: "x/b", aliases: ["bee"] }, c: { hf: "x/c", idle_seconds: 0 } },
    });
    expect(
      await offers("--config", file, "--models", folderOf("a.gguf", "d.gguf"), "--sleep-idle-seconds", "5"),
    ).toMatchObject([
      { name: "a", path: "x/a", pinned: true, idleSeconds: undefined },
      { name: "b", aliases: ["bee"], idleSeconds: 60 },
      { name: "c", idleSeconds: 0 },
      { name: "d", idleSeconds: 5 },
    ]);
  });

  test.each([
    [{ version: 2, models: { a: { hf: "x/a" } }, new_field: 1 }, "line 2: version: expected 1, the newest format"],
    [{ models: {} }, "models: expected an object of models by name"],
    [{ models: { a: {} } }, 'models.a needs either "path" or "hf"'],
    [{ models: { a: { hf: "x/a", pined: true } } }, "line 5: models.a.pined is unknown: did you mean pinned?"],
    [
      { models: { a: { hf: "x/a", flags: "--ctx-sise 1" } } },
      "model a: unknown flag --ctx-sise: did you mean --ctx-size?",
    ],
    [{ models: { a: { hf: "x/a", flags: "--port 80" } } }, "--port is the server's"],
    [{ models: { a: { hf: "x/a", flags: ["-c 512"] } } }, '"-c 512" belongs to no flag'],
    [{ models: { a: { hf: "x/a", flags: "--mtp 'a" } } }, "models.a.flags has a quote that is never closed"],
    [{ models: { a: { hf: "x/a" }, b: { hf: "x/b", aliases: ["a"] } } }, '"a" names both x/a and x/b'],
  ])("a fault stops start-up and is named (%#)", async (config, message) => {
    await expect(offers("--config", configOf(config))).rejects.toThrow(message);
  });
});
