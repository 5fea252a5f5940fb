import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildPeer } from "../../scripts/build/llama.ts";
import { run } from "../../scripts/build/shell.ts";
import { ensureFolder } from "../../src/support/atomic.ts";
import { contentKey } from "../../src/support/hash.ts";
import { PASSAGE } from "../quality/judged.ts";
import { TEST_CACHE } from "./engine.ts";

const SOURCE = join(import.meta.dir, "drain-log.cpp");
const LIBRARY = "libdrain-log.so";

/** Runs llama-perplexity on the passage, on the patched library and with none of our checks, and keeps all it says. */
export async function runPeerPerplexity(model: string, ...flags: string[]) {
  const peer = await buildPeer();
  const command = [join(peer, "llama-perplexity"), "-m", model, "-f", PASSAGE, "-t", "1", "-dev", "none", ...flags];
  // LD_PRELOAD cannot name a path with a space in it.
  const env = { ...process.env, LD_LIBRARY_PATH: `${await compileDrain(peer)}:${peer}`, LD_PRELOAD: LIBRARY };
  const child = Bun.spawn(command, { env, stderr: "pipe" });
  const [stdout, stderr, code] = await Promise.all([child.stdout.text(), child.stderr.text(), child.exited]);
  return { stdout, stderr, code };
}

function compileDrain(peer: string): Promise<string> {
  return ensureFolder(join(TEST_CACHE, `drain-log-${contentKey(readFileSync(SOURCE))}`), (staging) =>
    run(["c++", "-shared", "-fPIC", SOURCE, "-o", join(staging, LIBRARY), `-L${peer}`, "-lllama-common"]),
  );
}
