import type { CommandModule } from "yargs";
import type { Runtime } from "../runtime/manifest.ts";
import { UserError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { userPath } from "../support/paths.ts";
import { libraryName } from "../system/libraries.ts";
import { columns, describeRoutes } from "./devices/columns.ts";

const NAME = { type: "string", demandOption: true, describe: "The runtime's name, such as hrx" } as const;

const add: CommandModule<object, { name: string; source: string }> = {
  command: "add <name> <source>",
  describe: "Add a llama.cpp build or install, or a packed runtime",
  builder: (yargs) =>
    yargs.positional("name", NAME).positional("source", {
      type: "string",
      demandOption: true,
      describe:
        "A folder with shared libraries and headers, an archive of engine runtime pack, or on Windows a zip of DLLs",
    }),
  async handler({ name, source }) {
    const { addRuntime } = await import("../runtime/add/install.ts");
    const routes = await addRuntime(name, userPath(source), probe);
    log.info(`added the runtime ${name}`);
    console.log(describeRoutes(routes));
  },
};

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
  describe: "Make an archive that `add` installs without a compiler",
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
  const { surveyRoutes } = await import("../placement/survey.ts");
  const routes = (await surveyRoutes([candidate])).filter((route) => route.runtime !== undefined);
  const cpu = routes.find(({ name }) => name === "cpu");
  if (cpu?.absent) throw new UserError(cpu.absent);
  return routes;
}
