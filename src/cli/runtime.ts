import { isAbsolute } from "node:path";
import type { CommandModule } from "yargs";
import rocm from "../../config/devices/rocm.json";
import { UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { userPath } from "../common/support/paths.ts";
import { libraryName } from "../common/system/libraries.ts";
import type { Addition } from "../runtime/add/install.ts";
import { libraryIn, type Runtime } from "../runtime/manifest.ts";
import { columns, describeRoutes } from "./devices/columns.ts";

const NAME = { type: "string", demandOption: true, describe: "The runtime's name, such as hrx" } as const;

const add: CommandModule<object, Addition> = {
  command: "add <name> [source]",
  describe: "Add a build of llama.cpp, such as AMD's or Lemonade's",
  builder: (yargs) =>
    yargs
      .positional("name", NAME)
      .positional("source", {
        type: "string",
        describe: "A folder, a .tar.gz or .zip file, or its URL (default for hrx and rocm: Lemonade's install)",
      })
      .option("sha256", { type: "string", describe: "The archive's checksum, which a URL needs", coerce: checksum })
      .option("headers", {
        type: "string",
        describe: "llama.cpp's source of that version, if the build has no headers",
      }),
  async handler({ name, source, sha256, headers }) {
    const { addRuntime } = await import("../runtime/add/install.ts");
    const routes = await addRuntime({ name, source, sha256, headers }, probe);
    log.info(`added the runtime ${name}`);
    console.log(describeRoutes(routes));
  },
};

/** As `sha256sum`, PowerShell or a GitHub release page shows it. */
function checksum(given: string): string {
  const [, digits] = /^(?:sha256:)?([0-9a-f]{64})$/.exec(`${given}`.trim().toLowerCase()) ?? [];
  if (!digits) throw new UserError(`--sha256 takes 64 hexadecimal digits, not "${given}"`, 2);
  return digits;
}

const list: CommandModule<object, { json: boolean }> = {
  command: ["list", "$0"],
  describe: "List the runtimes",
  builder: { json: { type: "boolean", default: false, describe: "Print JSON" } },
  async handler({ json }) {
    const { allRuntimes } = await import("../runtime/installed.ts");
    const runtimes = (await allRuntimes()).map(({ folder, manifest }) => {
      const { name, llamaVersion, hash, capabilities, libraries } = manifest;
      const backends = libraries.flatMap(
        (library) =>
          libraryName(library.name)
            ?.match(/^ggml-(?!base)([a-z]+)/)
            ?.slice(1) ?? [],
      );
      return { name, llamaVersion, backends: [...new Set(backends)], capabilities, hash, folder };
    });
    if (json) return console.log(JSON.stringify(runtimes, null, 2));
    const rows = runtimes.map((each) => [
      each.name,
      each.llamaVersion,
      each.backends.join(" "),
      each.capabilities.join(" "),
    ]);
    console.log(columns([["NAME", "LLAMA.CPP", "BACKENDS", "CAPABILITIES"], ...rows]));
  },
};

const remove: CommandModule<object, { name: string }> = {
  command: ["remove <name>", "rm"],
  describe: "Remove an added runtime",
  builder: (yargs) => yargs.positional("name", NAME),
  async handler({ name }) {
    await (await import("../runtime/add/install.ts")).removeRuntime(name);
    log.info(`removed the runtime ${name}`);
  },
};

const pack: CommandModule<object, { name: string; file?: string }> = {
  command: "pack <name> [file]",
  describe: "Make an archive of a runtime, to add on another machine",
  builder: (yargs) =>
    yargs
      .positional("name", NAME)
      .positional("file", { type: "string", describe: "The archive (default: NAME.runtime.tar.gz)" }),
  async handler({ name, file = `${name}.runtime.tar.gz` }) {
    const [{ allRuntimes }, { packRuntime }] = await Promise.all([
      import("../runtime/installed.ts"),
      import("../runtime/add/archive.ts"),
    ]);
    const found = (await allRuntimes()).find(({ manifest }) => manifest.name === name);
    if (!found) throw new UserError(`there is no runtime named ${name}: see engine runtime list`);
    if (found.manifest.libraryPath?.some((folder) => !isAbsolute(folder))) {
      throw new UserError(
        `${name} keeps other makers' libraries from its archive: add that archive on the other machine`,
      );
    }
    const path = userPath(file);
    await packRuntime(found, path).catch((error) => {
      throw new UserError(`cannot write ${path}: ${error.message}`);
    });
    const { libraryPath = [] } = found.manifest;
    if (libraryPath.length > 0)
      log.warn(`the other machine also needs the libraries that ${name} uses from ${libraryPath.join(" and ")}`);
    console.log(path);
  },
};

export const runtime: CommandModule = {
  command: "runtime",
  describe: "Add, list, remove or pack llama.cpp runtimes",
  builder: (yargs) => yargs.command(add).command(list).command(remove).command(pack),
  handler() {},
};

/** A runtime that loads is kept even if its GPU is absent, since it may be meant for another machine. */
async function probe(candidate: Runtime) {
  const { surveyRoutes } = await import("../server/placement/survey.ts");
  const routes = (await surveyRoutes([candidate])).filter((route) => route.runtime !== undefined);
  const cpu = routes.find(({ name }) => name === "cpu");
  if (cpu?.absent) throw new UserError(cpu.absent);
  await noteLackOfW4A4(candidate);
  return routes;
}

async function noteLackOfW4A4(candidate: Runtime): Promise<void> {
  const { mentions } = await import("../runtime/mentions.ts");
  if (!libraryIn(candidate, rocm.library) || (await mentions(candidate, rocm.library, "GGML_W4A4_TENSORS"))) return;
  const way = "build 1bit-MONSTER/ROCmFPX with -DGGML_HIP_ROCMI4_W4A4=ON -DGGML_CUDA_FORCE_MMQ=ON";
  log.info(`this ROCm build has no W4A4, the fast prompts of Hadamard-rotated files: for that, ${way}`);
}
