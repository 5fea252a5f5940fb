import { readdirSync, readFileSync } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { buildPeer } from "../../scripts/build/peer.ts";
import { run } from "../../scripts/build/shell.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { SHAPES, type Shape, type ShapeName } from "../../src/models/synthetic/shapes.ts";
import { type SyntheticOptions, writeSynthetic } from "../../src/models/synthetic/write.ts";
import { TEST_CACHE } from "./engine.ts";

export interface TestModelOptions extends SyntheticOptions {
  /** One of llama.cpp's `models/ggml-vocab-NAME.gguf` by name (`qwen2`), or a GGUF file's path. */
  vocabulary?: string;
  /** One of llama.cpp's `models/templates/` by name (`Qwen-Qwen3-0.6B`), or a template's text. */
  template?: string;
  /** Splits the model into this many files. The path returned is the first one's. */
  shards?: number;
}

const GENERATOR = contentKey(
  ...[
    ...readdirSync(projectPath("src/models/synthetic"))
      .sort()
      .map((name) => `src/models/synthetic/${name}`),
    ...["src/common/support/random.ts", "src/models/gguf/write.ts", "tests/support/synthetic-models.ts"],
  ].map((file) => readFileSync(projectPath(file))),
);

/**
 * The path of a generated model, `SHAPE.gguf` in a folder of its own, made once for all test runs.
 *
 * Text models are `dense`, `moe`, `sliding` (a window of 32), `hybrid`, `recurrent` and `mrope`. Token N is byte N.
 * They write printable ASCII that depends on the whole context, and end only under a grammar or a bias.
 * `hybrid-mtp` is `hybrid` with `mtp-head` inside, and `dflash` drafts for `dense`. `mrope-projector` and
 * `sliding-projector` give those two models vision. `laya` is a decision model.
 * docs/benchmarking.md lists the other shapes.
 */
export async function syntheticModel(shape: ShapeName, options: TestModelOptions = {}): Promise<string> {
  const key = contentKey(GENERATOR, JSON.stringify(options));
  const folder = await ensureFolder(join(TEST_CACHE, "synthetic", `${shape}-${key}`), async (staging) => {
    const path = join(staging, `${shape}.gguf`);
    const [vocabulary, template] = [await vocabularyPath(options.vocabulary), await templateText(options.template)];
    await writeSynthetic(path, shape, { ...options, vocabulary, template });
    if (options.shards && options.shards > 1) await split(path, options.shards);
  });
  return join(folder, (await readdir(folder)).filter((name) => name.endsWith(".gguf")).sort()[0]);
}

/** The same for a shape that only tests have. `source` is the file that defines it. */
export function modelOfShape(source: string, label: string, shape: Shape, options?: TestModelOptions): Promise<string> {
  // The generator knows shapes only by name, and models are cached under it, so the name changes with that file.
  const name = `${label}-${contentKey(readFileSync(source)).slice(0, 8)}`;
  Object.assign(SHAPES, { [name]: shape });
  return syntheticModel(name as ShapeName, options);
}

async function vocabularyPath(name?: string): Promise<string | undefined> {
  return name === undefined || name.includes("/")
    ? name
    : join(await pristineSource(), `models/ggml-vocab-${name}.gguf`);
}

async function templateText(name?: string): Promise<string | undefined> {
  if (name === undefined || !/^[\w.-]+$/.test(name)) return name;
  return Bun.file(join(await pristineSource(), "models/templates", `${name.replace(/\.jinja$/, "")}.jinja`)).text();
}

async function split(path: string, shards: number): Promise<void> {
  const each = Math.ceil((await readGguf(path)).tensors.length / shards);
  const tool = join(await buildPeer(), "llama-gguf-split");
  await run([tool, "--split", "--split-max-tensors", `${each}`, path, path.replace(/\.gguf$/, "")]);
  await rm(path);
}
