// Packs all that a GPU host without a network needs for benchmarks: npm run pack-bench -- [--outfile FILE]
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/support/errors.ts";
import { userPath } from "../src/support/paths.ts";
import { MiB } from "../src/support/units.ts";
import { buildExecutable } from "./build/executable.ts";
import { buildCachePath, projectPath } from "./build/layout.ts";
import { buildPeer } from "./build/llama.ts";
import { pristineSource } from "./build/llama-source.ts";
import { script } from "./build/shell.ts";
import { cutAround, type Member, writeArchive } from "./pack/archive.ts";

const LIMIT_MEGABYTES = 60;
const PEER_FILES = /^(libggml|libmtmd|libllama(-common)?\.so|(lib)?llama-(server|perplexity))/;
const BACKENDS = /libggml-(cpu|vulkan)/;

const { values } = parseArgs({
  options: { outfile: { type: "string", default: projectPath("dist/engine-bench.tar.xz") } },
});

async function member(path: string, from: string, executable = false): Promise<Member> {
  return { path, bytes: await readFile(from), executable };
}

await script(async () => {
  const executable = await readFile(await buildExecutable());
  const [peer, source] = [await buildPeer(), await pristineSource()];
  const names = (await readdir(peer)).filter((name) => PEER_FILES.test(name)).sort();
  const peerFiles = await Promise.all(names.map((name) => member(`bin/${name}`, join(peer, name), true)));
  // Compiling leaves Bun's own bytes as they are, but for its headers and its end.
  const bun = { path: "pieces/bun", bytes: (await readFile(process.execPath)).subarray(64 * 1024, -MiB / 4) };
  const tokenizer = [
    await member("vocab.gguf", join(source, "models/ggml-vocab-qwen2.gguf")),
    await member("template.jinja", join(source, "models/templates/Qwen-Qwen3-0.6B.jinja")),
  ];

  // The executable holds the peer's libraries too. They travel once, and run.sh joins the pieces again.
  const { order, rest } = cutAround(executable, [bun, ...peerFiles], "pieces");
  const changing = [
    ...rest,
    { path: "engine.pieces", bytes: Buffer.from(order.join("\n")) },
    await member("run.sh", projectPath("scripts/pack/run.sh"), true),
  ];
  const backends = peerFiles.filter(({ path }) => BACKENDS.test(path));
  const lasting = [[bun], backends, peerFiles.filter((file) => !backends.includes(file)), tokenizer];

  const outfile = userPath(values.outfile);
  console.error("Compressing, which takes a few minutes the first time");
  await writeArchive(outfile, { root: "engine-bench", lasting, changing, cache: buildCachePath("packed") });
  const megabytes = Bun.file(outfile).size / 1e6;
  const outcome = `${outfile} is ${megabytes.toFixed(1)} MB`;
  if (megabytes > LIMIT_MEGABYTES) throw new UserError(`${outcome}, over the limit of ${LIMIT_MEGABYTES} MB`);
  console.error(outcome);
});
