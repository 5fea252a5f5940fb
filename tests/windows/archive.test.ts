import { expect, test } from "bun:test";
import { join } from "node:path";
import { BlobReader, ZipReader } from "@zip.js/zip.js";
import { WINDOWS_LACK } from "../../scripts/build/wine.ts";
import { WINDOWS_NAME, windowsArchive } from "../../scripts/release/windows.ts";
import { scratchFolder } from "../support/scratch.ts";

test.skipIf(Boolean(WINDOWS_LACK))("the download holds the executable, the manual and the licences", async () => {
  const executable = join(scratchFolder(), "double.exe");
  await Bun.write(executable, "a double of the executable");
  const entries = await new ZipReader(new BlobReader(await windowsArchive(executable))).getEntries();
  const wanted = ["engine.exe", "docs/windows.md", "licenses/llama.cpp/LICENSE", "licenses/mingw/GPL-3"];
  expect(entries.map(({ filename }) => filename)).toContainValues(wanted.map((name) => `${WINDOWS_NAME}/${name}`));
});
