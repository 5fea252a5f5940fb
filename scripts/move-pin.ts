// Moves llama.cpp's source and prebuilt backends to one release of node-llama-cpp: npm run move-pin -- VERSION
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UserError } from "../src/common/support/errors.ts";
import pins from "../third_party/llama.cpp.json";
import { projectPath } from "./build/layout.ts";
import { checkOutPatched, type Patch, prebuiltFolder, readPatches } from "./build/llama-source.ts";
import { run, script } from "./build/shell.ts";
import { type Pin, unpackPinned } from "./build/tarball.ts";

/** Writes both pins to `file`, unless their llama.cpp releases differ or a patch does not apply. */
export async function movePin(file: string, source: Pin, backends: Pin, patches: Patch[]): Promise<string> {
  const { release: version } = await Bun.file(await unpackPinned(source, "llama/binariesGithubRelease.json")).json();
  const prebuilt = await prebuiltFolder(backends);
  const { release } = (await Bun.file(join(prebuilt, "_nlcBuildMetadata.json")).json()).buildOptions.llamaCpp;
  if (release !== version) {
    throw new UserError(
      `${source.package} holds llama.cpp ${version}, but ${backends.package} is built from ${release}`,
    );
  }

  const scratch = await mkdtemp(join(tmpdir(), "engine-pin-"));
  try {
    await checkOutPatched(join(scratch, "source"), patches, source);
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
  await Bun.write(file, `${JSON.stringify({ version, source, backends }, null, 2)}\n`);
  return version;
}

async function pinAt(current: Pin, version: string): Promise<Pin> {
  const name = current.package.replace(/@[^@]+$/, `@${version}`);
  const integrity = (await run(["npm", "view", name, "dist.integrity"])).trim();
  if (!integrity) throw new UserError(`the registry has no ${name}`);
  return { package: name, integrity };
}

if (import.meta.main) {
  await script(async () => {
    const version = process.argv[2] ?? "";
    if (!/^\d+\.\d+\.\d+(-[\w.]+)?$/.test(version)) {
      throw new UserError("name an exact version of node-llama-cpp: npm run move-pin -- 3.22.3", 2);
    }
    const [source, backends] = [await pinAt(pins.source, version), await pinAt(pins.backends, version)];
    const release = await movePin(projectPath("third_party/llama.cpp.json"), source, backends, await readPatches());
    console.log(`Pinned llama.cpp ${release}, and every patch applies. Now run npm test.`);
  });
}
