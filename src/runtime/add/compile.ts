import { readdirSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { fileOf } from "../../common/system/libraries.ts";
import { unpackBridgeSources } from "../embedded.ts";
import type { Headers } from "./headers.ts";

/** The parts besides the core that can be compiled for an added runtime, and the feature that each gives. */
export const OPTIONAL_PARTS = {
  outputs: "engine check",
  memory: "its own memory estimate",
  draft: "drafting with a model",
  forced: "drafts from grammars",
  vision: "vision",
  node: "engine node",
  adapters: "LoRA scales for each request",
};

const FLAGS = ["-std=c++17", "-O2", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-pthread"];

export function findCompiler(): string | undefined {
  // The flags below make Linux libraries.
  if (!fileOf("libllama.so").endsWith(".so")) return undefined;
  return (process.env.CXX ? [process.env.CXX] : ["c++", "g++", "clang++"]).find((name) => Bun.which(name));
}

/** Compiles the bridge into `folder`, which holds the build's libraries. Only the core must succeed. */
export async function compileBridge(compiler: string, { core, optional }: Headers, folder: string): Promise<void> {
  const sources = await mkdtemp(join(tmpdir(), "engine-bridge-"));
  try {
    await unpackBridgeSources(sources);
    const compile = (part: string, headers: string[]) => compileObjects(compiler, sources, part, headers);
    const libraries = readdirSync(folder).filter((name) => /^lib(llama|mtmd|ggml\.|ggml-base)/.test(name));
    const link = (part: string, objects: string[]) =>
      run([
        ...[compiler, "-shared", "-pthread", ...objects, "-o", join(folder, `libengine-${part}.so`)],
        // A function that the headers declare and the libraries lack then fails here, and not in a request.
        ...[
          "-Wl,--no-undefined,--as-needed,-rpath,$ORIGIN",
          `-L${folder}`,
          ...libraries.map((name) => `-l:${name}`),
          "-ldl",
        ],
      ]);

    log.info(`compiling the bridge with ${compiler}`);
    const shared = await compile("shared", []);
    try {
      await link("core", [...shared, ...(await compile("core", core))]);
    } catch (error) {
      throw new UserError(
        `the bridge does not compile against this llama.cpp (${messageOf(error)}): use a build from 2026 or later`,
      );
    }
    for (const [part, gives] of Object.entries(OPTIONAL_PARTS)) {
      await compile(part, [...core, ...optional])
        .then((objects) => link(part, [...shared, ...objects]))
        .catch((error) => {
          log.info(`this runtime goes without ${gives}, since its headers do not allow it`);
          log.debug(messageOf(error));
        });
    }
  } finally {
    await rm(sources, { recursive: true, force: true });
  }
}

async function compileObjects(compiler: string, sources: string, part: string, headers: string[]): Promise<string[]> {
  const names = readdirSync(join(sources, part)).filter((name) => name.endsWith(".cpp"));
  const files = names.sort().map((name) => join(sources, part, name));
  const includes = [`-I${sources}`, ...headers.flatMap((folder) => ["-isystem", folder])];
  const waiting = [...files];
  async function work(): Promise<void> {
    try {
      for (let file = waiting.pop(); file; file = waiting.pop())
        await run([compiler, ...FLAGS, ...includes, "-c", file, "-o", `${file}.o`]);
    } finally {
      waiting.length = 0;
    }
  }
  const results = await Promise.allSettled(Array.from({ length: availableParallelism() }, work));
  const failure = results.find((result) => result.status === "rejected");
  if (failure) throw failure.reason;
  return files.map((file) => `${file}.o`);
}

/** Runs the compiler. If it fails, the error holds the first of its complaints. */
async function run(command: string[]): Promise<void> {
  const child = Bun.spawn(command, { stdout: "ignore", stderr: "pipe", env: { ...process.env, LC_ALL: "C" } });
  const [output, code] = await Promise.all([child.stderr.text(), child.exited]);
  if (code !== 0) throw new Error(output.match(/.*(error|undefined reference).*/)?.[0] ?? output.slice(0, 300));
}
