// Runs llama-server's own tests against engine, and those that fail against llama-server too:
// npm run server-suite -- [PYTEST ARGUMENTS]. It needs Python with venv.
import { chmod, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { quote } from "shlex";
import { ensureFolder } from "../src/common/support/atomic.ts";
import { resolveModel } from "../src/models/resolve.ts";
import { buildExecutable } from "./build/executable.ts";
import { buildCachePath } from "./build/layout.ts";
import { pristineSource } from "./build/llama-source.ts";
import { buildPeer } from "./build/peer.ts";
import { run, script } from "./build/shell.ts";

/** The other files test what engine does in its own way, such as slots' files, or not at all, such as MCP. */
const FILES =
  "basic chat_completion compat_anthropic compat_oai_responses completion embedding ignore_eos metrics rerank security template tokenize";

/** What takes the place of the suite's own models, by a word of their names. The last is for all others. */
const MODELS = {
  "*bert-bge*": "sentence-transformers/all-MiniLM-L6-v2",
  "*reranker*": "cross-encoder/ms-marco-MiniLM-L6-v2",
  "*": "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0",
};

/** A program that starts `server` with our models in place of those that the suite names. */
async function writeLauncher(path: string, server: string): Promise<string> {
  const cases: string[] = [];
  for (const [pattern, repository] of Object.entries(MODELS)) {
    cases.push(`${pattern}) model=${quote((await resolveModel({ repository })).path)} ;;`);
  }
  await Bun.write(
    path,
    `#!/bin/bash
while [ $# -gt 0 ]; do
  case $1 in --hf-repo | --hf-file) named+=$2; shift ;; *) rest+=("$1") ;; esac
  shift
done
case $named in ${cases.join(" ")} esac
exec ${quote(server)} -t 1 \${named:+-m "$model"} "\${rest[@]}"
`,
  );
  await chmod(path, 0o755);
  return path;
}

await script(async () => {
  const tests = join(await pristineSource(), "tools/server/tests");
  const packages = await ensureFolder(buildCachePath("server-suite"), async (staging) => {
    await run(["python3", "-m", "venv", staging]);
    await run([join(staging, "bin/python"), "-m", "pip", "install", "-r", join(tests, "requirements.txt")]);
  });
  const scratch = await mkdtemp(join(tmpdir(), "engine-suite-"));

  /** The names of the tests that failed, and pytest's count. */
  async function runSuite(name: string, server: string, selection: string[]) {
    const report = join(scratch, `${name}.txt`);
    const env = {
      ...process.env,
      LLAMA_SERVER_BIN_PATH: await writeLauncher(join(scratch, name), server),
      LLAMA_SERVER_TEST_PORT_BASE: "18080",
      ENGINE_CACHE_DIR: join(scratch, "cache"),
      LLAMA_CACHE: join(scratch, "hub"),
      PYTHONDONTWRITEBYTECODE: "1",
      COLUMNS: "300",
    };
    const options = ["-q", "-n", "2", "-m", "not slow", "--tb=no", "-rf", "-p", "no:cacheprovider"];
    const pytest = [join(packages, "bin/python"), "-m", "pytest", ...options, ...selection];
    await Bun.spawn(pytest, { cwd: tests, env, stdout: Bun.file(report) }).exited;
    const lines = (await Bun.file(report).text()).trimEnd().split("\n");
    // A test's name ends at its parameters' bracket, which may itself hold " - ".
    const failures = lines.flatMap((line): [string, string][] => {
      const [, test, why = ""] = /^FAILED ([^[ ]+(?:\[.*?\])?)( - .*)?$/.exec(line) ?? [];
      return test ? [[test, why]] : [];
    });
    return { failed: new Map(failures), count: lines.at(-1) };
  }

  try {
    const given = process.argv.slice(2);
    const selection = given.length > 0 ? given : FILES.split(" ").map((name) => `unit/test_${name}.py`);
    const ours = await runSuite("engine", await buildExecutable(), selection);
    console.log(`engine: ${ours.count}`);
    if (ours.failed.size === 0) return;
    const theirs = await runSuite("llama-server", join(await buildPeer(), "llama-server"), [...ours.failed.keys()]);
    console.log(`llama-server, on those that failed: ${theirs.count}\nOnly engine fails:`);
    for (const [name, why] of [...ours.failed].sort()) if (!theirs.failed.has(name)) console.log(`  ${name}${why}`);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
});
