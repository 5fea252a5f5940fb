import { existsSync } from "node:fs";
import { copyFile, rm } from "node:fs/promises";
import { join, resolve } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import { fileOf, searchPath } from "../../common/system/libraries.ts";
import { hasExport, libraryFile, linkageOf } from "../abi/linkage.ts";
import type { LibraryDescription } from "../layout/describe-library.ts";
import type { Adaptation, Runtime } from "../manifest.ts";

/** The libraries of MinGW, which the parts need beside them on Windows. */
const COMPILERS_LIBRARIES = /^lib(stdc\+\+|gcc|winpthread).*\.dll$/;

/** The libraries of llama.cpp that the parts call. */
const CALLED = ["libllama.so", "libggml.so", "libggml-base.so", "libllama-common.so", "libmtmd.so"];

/** llama.cpp has a twin of the DRY sampler's constructor, whose name shows whether both take the context's size. */
const DRY_TWIN = "_Z30llama_sampler_init_dry_testing";
const OLDER_DRY = `${DRY_TWIN}iffii`;

/** Fits the built-in runtime's bridge to the llama.cpp in `folder`, which needs the libraries in `libraryPath`. */
export class BuiltInBridge {
  constructor(
    readonly builtIn: Runtime,
    readonly folder: string,
    private readonly libraryPath: string[],
  ) {}

  /** Copies those of the parts for which the libraries have every function. Throws if they lack one of the core's. */
  async copyParts(parts: string[]): Promise<void> {
    const exportsIn = (folder: string) => new Set(CALLED.flatMap((library) => linkageOf(folder, library).exports));
    const absent = exportsIn(this.builtIn.folder).difference(exportsIn(this.folder));
    for (const part of parts) {
      const lacked = linkageOf(this.builtIn.folder, `libengine-${part}.so`).imports.find((name) => absent.has(name));
      if (!lacked) await this.copyPart(part);
      else if (part === "core") throw new UserError(`that llama.cpp has no ${lacked}: use a build from 2026 or later`);
      else log.debug(`the bridge's part ${part} needs ${lacked}`);
    }
  }

  /**
   * Adds those of the parts that are still missing, if this llama.cpp's parameters are the built-in one's. This is for
   * the parts that no adaptation covers, since they call llama.cpp's C++.
   */
  async copyMissingParts(parts: string[]): Promise<void> {
    const missing = parts.filter((part) => !libraryFile(this.folder, `libengine-${part}.so`));
    if (missing.length > 0 && (await this.compareLayout()) === "same") await this.copyParts(missing);
  }

  /** Compares the bytes of the two llama.cpp's default parameters. It is `unknown` if the build does not load. */
  async compareLayout(): Promise<"same" | "different" | "unknown"> {
    const [ours, theirs] = await Promise.all([runLayoutChild([this.builtIn.folder], []), this.ask()]);
    return !theirs ? "unknown" : theirs === ours ? "same" : "different";
  }

  /** What this llama.cpp says of itself, unless it does not load. */
  async describe(): Promise<LibraryDescription | undefined> {
    const answer = await this.ask("--describe");
    return answer ? JSON.parse(answer) : undefined;
  }

  /** Whether the DRY sampler takes the context's size, if the library exports a name that shows it. */
  dryTakesContext(): boolean | undefined {
    const shows = hasExport(this.folder, "libllama.so", DRY_TWIN);
    return shows ? hasExport(this.folder, "libllama.so", OLDER_DRY) : undefined;
  }

  /** Finds an adaptation by watching the core at `path`, which was compiled for this llama.cpp. */
  async measure(path: string): Promise<Adaptation | undefined> {
    const places = await this.ask(path, this.builtIn.folder);
    if (!places) return undefined;
    return { ...JSON.parse(places), dryTakesContext: this.dryTakesContext() ?? false };
  }

  private async ask(...args: string[]): Promise<string> {
    await this.copyPart("layout");
    const folders = this.libraryPath.map((path) => resolve(this.folder, path));
    const answer = await runLayoutChild([this.folder, ...args], [this.folder, ...folders]);
    await rm(join(this.folder, fileOf("libengine-layout.so")));
    return answer;
  }

  private async copyPart(part: string): Promise<void> {
    const copy = async (from: string | undefined, name: string) => {
      if (from && !existsSync(join(this.folder, name))) await copyFile(from, join(this.folder, name));
    };
    const own = fileOf(`libengine-${part}.so`);
    for (const { name } of this.builtIn.manifest.libraries) {
      if (name === own || COMPILERS_LIBRARIES.test(name)) await copy(join(this.builtIn.folder, name), name);
    }
    // The parts ask for these without a version. The loader knows a second copy by the name inside it, and maps only one.
    for (const library of CALLED) await copy(libraryFile(this.folder, library), fileOf(library));
  }
}

// This takes a process of its own, since a process can hold only one runtime, and a misfit may crash it.
async function runLayoutChild(args: string[], folders: string[]): Promise<string> {
  const env = { ...process.env, ...searchPath(folders) };
  const child = Bun.spawn(selfCommand("__layout", ...args), { env, stderr: "pipe", windowsHide: true });
  const [answer, complaint] = await Promise.all([child.stdout.text(), child.stderr.text()]);
  if (complaint) log.debug(complaint);
  return answer;
}
