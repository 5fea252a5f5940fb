// Converts each test checkpoint with llama.cpp's converter too, prints every difference, and records the converter's
// digests, which `npm test` holds the import to. PYTHON needs torch, transformers and sentencepiece:
//
//   sh scripts/bun.sh tests/models/import/compare-converter.ts PYTHON
import { join } from "node:path";
import { pristineSource } from "../../../scripts/build/llama-source.ts";
import { run } from "../../../scripts/build/shell.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { importCheckpoint } from "../../../src/models/import/import.ts";
import { removeScratchFolders, scratchFolder } from "../../support/engine.ts";
import { REAL_MODELS, type RealModel, realCheckpoint } from "../../support/real-models.ts";
import { type Generated, generateCheckpoint, RECIPES } from "./checkpoints.ts";
import { contentOf, digestOf } from "./digest.ts";

const [python = "python3"] = process.argv.slice(2);
const converter = join(await pristineSource(), "convert_hf_to_gguf.py");
const scratch = scratchFolder();
const digests: Record<string, string> = {};

async function settingsOf(path: string): Promise<Map<string, string>> {
  const entries = [...(await readGguf(path)).metadata]
    .filter(([key]) => !key.startsWith("general.") || /sampling|_type|architecture/.test(key))
    .filter(([, entry]) => entry.type !== "array" || entry.length < 100);
  return new Map(entries.map(([key, { type, value }]) => [key, `${type} ${JSON.stringify(value)}`]));
}

async function compare(name: string, folder: string, ours: string, ...flags: string[]): Promise<void> {
  const theirs = join(scratch, `${name}.gguf`);
  await run([python, "-B", converter, folder, "--outfile", theirs, ...flags]);
  digests[name] = await digestOf(theirs);
  const equal = digests[name] === (await digestOf(ours));
  console.log(`${name}: tensors and tokens ${equal ? "are equal" : "DIFFER"}`);
  if (!equal) process.exitCode = 1;
  for (const read of [contentOf, settingsOf]) {
    const [a, b] = [await read(ours), await read(theirs)];
    for (const key of new Set([...a.keys(), ...b.keys()])) {
      if (a.get(key) !== b.get(key)) console.log(`  ${key}: ours ${a.get(key)}, the converter's ${b.get(key)}`);
    }
  }
}

const folders = new Map<string, string>();
for (const name of Object.keys(RECIPES)) folders.set(name, await generateCheckpoint(name as Generated, scratch));
for (const kind of Object.keys(REAL_MODELS)) folders.set(kind, await realCheckpoint(kind as RealModel));
for (const [name, folder] of folders) {
  const { path, projector } = await importCheckpoint({ folder, origin: name, root: scratch });
  await compare(name, folder, path);
  if (projector) await compare("projector", folder, projector, "--mmproj");
}
await Bun.write(join(import.meta.dir, "converter-digests.json"), `${JSON.stringify(digests, null, 2)}\n`);
removeScratchFolders();
