import { isAbsolute } from "node:path";
import rocm from "../../config/devices/rocm.json";
import { UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { userPath } from "../common/support/paths.ts";
import { backendsOf, libraryIn, type Runtime } from "../runtime/manifest.ts";
import { columns, describeRoutes } from "./devices/columns.ts";
import { commandGroup, flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag, type Reader } from "./flags/flag.ts";
import { path, reject } from "./flags/readers.ts";

const NAME = "The runtime's name, such as hrx";

/** A SHA-256 as `sha256sum`, PowerShell or a GitHub release page shows it. */
const checksum: Reader<string> = {
  placeholder: "CHECKSUM",
  read: (given) =>
    /^(?:sha256:)?([0-9a-f]{64})$/.exec(given.trim().toLowerCase())?.[1] ?? reject("64 hexadecimal digits", given),
};

const ADD_FLAGS = {
  sha256: flag("--sha256", checksum, "The archive's checksum, which a URL needs"),
  headers: flag("--headers", path("DIR"), "llama.cpp's source of that version, if the build has no headers"),
};

const add = flagCommand({
  name: "runtime add",
  summary: "Add a build of llama.cpp, such as AMD's or Lemonade's",
  usage: "NAME [SOURCE] [flags]",
  operands: {
    NAME,
    "[SOURCE]": "A folder, a .tar.gz or .zip file, or its URL (default for hrx and rocm: Lemonade's install)",
  },
  flags: { Options: ADD_FLAGS },
  async run(flags, name, source?: string) {
    const { addRuntime } = await import("../runtime/add/install.ts");
    const addition = { name, source, sha256: flags.get(ADD_FLAGS.sha256), headers: flags.get(ADD_FLAGS.headers) };
    const routes = await addRuntime(addition, probe);
    log.info(`added the runtime ${name}`);
    console.log(describeRoutes(routes));
  },
});

const list = flagCommand({
  name: "runtime list",
  summary: "List the runtimes",
  usage: "[flags]",
  flags: { Options: { JSON_OUTPUT } },
  async run(flags) {
    const { allRuntimes } = await import("../runtime/installed.ts");
    const runtimes = (await allRuntimes()).map((each) => {
      const { name, llamaVersion, hash, capabilities, traits } = each.manifest;
      return { name, llamaVersion, backends: backendsOf(each), capabilities, traits, hash, folder: each.folder };
    });
    if (flags.get(JSON_OUTPUT)) return printJson(runtimes);
    const rows = runtimes.map((each) => [
      each.name,
      each.llamaVersion,
      each.backends.join(" "),
      each.capabilities.join(" "),
    ]);
    console.log(columns([["NAME", "LLAMA.CPP", "BACKENDS", "CAPABILITIES"], ...rows]));
  },
});

const remove = flagCommand({
  name: "runtime remove",
  alias: "rm",
  summary: "Remove an added runtime",
  usage: "NAME [flags]",
  operands: { NAME },
  flags: {},
  async run(_, name) {
    await (await import("../runtime/add/install.ts")).removeRuntime(name);
    log.info(`removed the runtime ${name}`);
  },
});

const pack = flagCommand({
  name: "runtime pack",
  summary: "Make an archive of a runtime, to add on another machine",
  usage: "NAME [FILE] [flags]",
  operands: { NAME, "[FILE]": "The archive (default: NAME.runtime.tar.gz)" },
  flags: {},
  async run(_, name, file = `${name}.runtime.tar.gz`) {
    const [{ allRuntimes }, { packRuntime }] = await Promise.all([
      import("../runtime/installed.ts"),
      import("../runtime/add/archive.ts"),
    ]);
    const found = (await allRuntimes()).find(({ manifest }) => manifest.name === name);
    if (!found) throw new UserError(`there is no runtime named ${name}: see engine runtime list`);
    const { libraryPath = [] } = found.manifest;
    if (libraryPath.some((folder) => !isAbsolute(folder))) {
      throw new UserError(
        `${name} keeps other makers' libraries from its archive: add that archive on the other machine`,
      );
    }
    const archive = userPath(file);
    await packRuntime(found, archive).catch((error) => {
      throw new UserError(`cannot write ${archive}: ${error.message}`);
    });
    if (libraryPath.length > 0)
      log.warn(`the other machine also needs the libraries that ${name} uses from ${libraryPath.join(" and ")}`);
    console.log(archive);
  },
});

export const runtime = commandGroup("runtime", "Add, list, remove or pack llama.cpp runtimes", [
  list,
  add,
  remove,
  pack,
]);

/** Checks that a runtime loads. It is kept even if its GPU is absent, since it may be meant for another machine. */
async function probe(candidate: Runtime) {
  const { surveyRoutes } = await import("../server/placement/survey.ts");
  const routes = (await surveyRoutes([candidate])).filter((route) => route.runtime !== undefined);
  const cpu = routes.find(({ name }) => name === "cpu");
  if (cpu?.absent) throw new UserError(cpu.absent);
  if (libraryIn(candidate, rocm.library) && !candidate.traits.hasW4a4) {
    const way = "build 1bit-MONSTER/ROCmFPX with -DGGML_HIP_ROCMI4_W4A4=ON -DGGML_CUDA_FORCE_MMQ=ON";
    log.info(`this ROCm build has no W4A4, the fast prompts of Hadamard-rotated files: for that, ${way}`);
  }
  return routes;
}
