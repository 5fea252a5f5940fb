// Makes the downloads for Linux and Windows, their checksums and the notes in dist/release: npm run release
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../src/common/support/atomic.ts";
import { UserError } from "../src/common/support/errors.ts";
import { fileSha256 } from "../src/common/support/hash.ts";
import { buildExecutable, buildWindowsExecutable } from "./build/executable.ts";
import { projectPath } from "./build/layout.ts";
import { run, script } from "./build/shell.ts";
import { RELEASE_NAME, stageRelease } from "./release/stage.ts";
import { WINDOWS_NAME, windowsArchive } from "./release/windows.ts";

const LIMIT_MEGABYTES = 70;
const ARCHIVE = `${RELEASE_NAME}.tar.xz`;
// The large dictionary finds what the variants of the CPU backend have in common.
const XZ = "xz --x86 --lzma2=preset=6,dict=64MiB";
const NEUTRAL = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX,go-w"];

await script(async () => {
  const missing = Object.entries({ xz: "xz", readelf: "binutils" }).filter(([program]) => !Bun.which(program));
  if (missing.length > 0) throw new UserError(`a release needs ${missing.map(([, name]) => name).join(" and ")}`);
  process.env.ENGINE_REQUIRE_KERNELS = "1";
  const forWindows = await buildWindowsExecutable();
  const executable = await buildExecutable();
  const output = projectPath("dist/release");
  await rm(output, { recursive: true, force: true });

  await writeAtomically(output, async (folder) => {
    const notes = await stageRelease(join(folder, RELEASE_NAME), executable);
    console.error("Compressing, which takes a few minutes");
    await run(
      ["tar", ...NEUTRAL, "--use-compress-program", XZ, "--remove-files", "-cf", ARCHIVE, RELEASE_NAME],
      folder,
    );

    const megabytes = Bun.file(join(folder, ARCHIVE)).size / 1e6;
    const size = `${ARCHIVE} is ${megabytes.toFixed(1)} MB`;
    if (megabytes > LIMIT_MEGABYTES) throw new UserError(`${size}, over the limit of ${LIMIT_MEGABYTES} MB`);
    await Bun.write(join(folder, `${WINDOWS_NAME}.zip`), await windowsArchive(forWindows));
    for (const name of [ARCHIVE, `${WINDOWS_NAME}.zip`]) {
      await Bun.write(join(folder, `${name}.sha256`), `${await fileSha256(join(folder, name))}  ${name}\n`);
    }
    await Bun.write(join(folder, "RELEASE.md"), notes);
    console.log(`${notes}\n${size}, in ${output}`);
  });
});
