// llguidance is written in Rust. Its makers' Python wheels hold it compiled, with its C functions, so no Rust is needed.
import { copyFile, readdir, readFile, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { messageOf, UserError } from "../../src/common/support/errors.ts";
import { contentKey, fileSha256 } from "../../src/common/support/hash.ts";
import { unpack } from "../../src/runtime/add/archive.ts";
import pin from "../../third_party/llguidance.json";
import { buildCachePath } from "./layout.ts";
import { LINUX, MINGW_COMPILER, type Platform } from "./platform.ts";
import { run } from "./shell.ts";
import { cppCompiler } from "./toolchain.ts";

/** The paths of llguidance's libraries. Without pip there are none, unless `ENGINE_REQUIRE_KERNELS` is set. */
export async function buildLlguidance(platform = LINUX): Promise<string[]> {
  const wheel = await llguidanceWheel(platform).catch((error) => {
    if (process.env.ENGINE_REQUIRE_KERNELS) throw error;
    console.error(`Building without llguidance, since ${messageOf(error)}`);
  });
  if (!wheel) return [];
  const key = contentKey(wheel, await Bun.file(import.meta.path).text());
  const detach = platform === LINUX ? detachOnLinux : detachOnWindows;
  const folder = await ensureFolder(buildCachePath(`llguidance-${key}`), (staging) => detach(wheel, staging));
  return (await readdir(folder)).sort().map((name) => join(folder, name));
}

/** The folder of the pinned wheel. pip fetches it, so the user's registry settings apply. */
export function llguidanceWheel({ name }: Platform = LINUX): Promise<string> {
  const { platform, sha256 } = pin[name];
  return ensureFolder(buildCachePath(`wheel-${contentKey(sha256)}`), async (staging) => {
    const pip = Bun.which("pip3") ?? Bun.which("pip");
    if (!pip) throw new UserError("there is no pip to fetch it with: install python3-pip");
    console.error(`Fetching llguidance ${pin.version}`);
    const wanted = ["--only-binary=:all:", `--platform=${platform}`, "--python-version=3.12"];
    await run([pip, "download", "--quiet", "--no-deps", ...wanted, `llguidance==${pin.version}`], staging);
    const [wheel = ""] = await readdir(staging);
    const zip = join(staging, "wheel.zip");
    await rename(join(staging, wheel), zip);
    const digest = await fileSha256(zip);
    if (digest !== sha256) {
      throw new UserError(`${wheel} does not match its hash in third_party/llguidance.json: got ${digest}`);
    }
    await unpack(zip, staging);
    await rm(zip);
  });
}

// The library names functions of Python, which its C functions never call. It loads once something defines them.
async function detachOnLinux(wheel: string, folder: string): Promise<void> {
  await copyFile(join(wheel, "llguidance/_lib.abi3.so"), join(folder, "libllguidance-wheel.so"));
  const loadsWheel = ["-L.", "-Wl,--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN", "-lllguidance-wheel"];
  const bytes = await readFile(join(folder, "libllguidance-wheel.so"));
  await definePythonNames(bytes, folder, [cppCompiler(), "-fPIC", "-o", "libllguidance.so"], loadsWheel);
}

async function detachOnWindows(wheel: string, folder: string): Promise<void> {
  const bytes = await readFile(join(wheel, "llguidance/_lib.pyd"));
  // Windows comes without Visual C++'s library, but its own C library has the few functions that are taken from it.
  bytes.write("ucrtbase.dll\0", bytes.indexOf("VCRUNTIME140.dll\0"));
  await Bun.write(join(folder, "llguidance.dll"), bytes);
  await definePythonNames(bytes, folder, [`${MINGW_COMPILER}`, "-s", "-o", "python3.dll"]);
}

/** Compiles a library that defines each name of Python's that occurs in `library`. */
async function definePythonNames(library: Buffer, folder: string, compiler: string[], links: string[] = []) {
  const names = new Set(library.toString("latin1").match(/(?<!\w)_?Py\w+(?=\0)/g));
  await Bun.write(join(folder, "names.cpp"), [...names].map((name) => `char ${name};\n`).join(""));
  await run([...compiler, "-shared", "names.cpp", ...links], folder);
  await rm(join(folder, "names.cpp"));
}
