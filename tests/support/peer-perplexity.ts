import { readFileSync } from "node:fs";
import { join } from "node:path";
import { buildPatchedPeer } from "../../scripts/build/peer.ts";
import { run } from "../../scripts/build/shell.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { PASSAGE } from "../tools/quality/judged.ts";
import { runEngine, TEST_CACHE } from "./engine.ts";

const SOURCE = join(import.meta.dir, "drain-log.cpp");
const LIBRARY = "libdrain-log.so";

/** Runs llama-perplexity on the passage, on the patched library and with none of our checks, and keeps all it says. */
export async function runPeerPerplexity(model: string, ...flags: string[]) {
  const peer = await buildPatchedPeer({ vulkan: false });
  // LD_PRELOAD cannot name a path with a space in it.
  const env = { LD_LIBRARY_PATH: `${await compileDrain(peer)}:${peer}`, LD_PRELOAD: LIBRARY };
  const args = ["-m", model, "-f", PASSAGE, "-t", "1", "-dev", "none", ...flags];
  return runEngine(args, { executable: join(peer, "llama-perplexity"), env });
}

function compileDrain(peer: string): Promise<string> {
  return ensureFolder(join(TEST_CACHE, `drain-log-${contentKey(readFileSync(SOURCE))}`), (staging) =>
    run(["c++", "-shared", "-fPIC", SOURCE, "-o", join(staging, LIBRARY), `-L${peer}`, "-lllama-common"]),
  );
}
