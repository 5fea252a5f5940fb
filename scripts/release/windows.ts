import { existsSync } from "node:fs";
import { BlobReader, BlobWriter, TextReader, ZipWriter } from "@zip.js/zip.js";
import project from "../../package.json";
import { UserError } from "../../src/common/support/errors.ts";
import { readFiles } from "../build/files.ts";
import { projectPath } from "../build/layout.ts";
import { gatherLicences } from "./licences.ts";

export const WINDOWS_NAME = `${project.name}-${project.version}-windows-x64`;

/** Where Debian keeps the terms of the libraries that MinGW's code needs. */
const MINGW_LICENCES = {
  "mingw/libstdc++ and libgcc": "/usr/share/doc/gcc-mingw-w64-base/copyright",
  "mingw/GPL-3": "/usr/share/common-licenses/GPL-3",
  "mingw/mingw-w64 and winpthreads": "/usr/share/doc/mingw-w64-common/copyright",
};

/** The download for Windows: the executable with the manual and the licences. */
export async function windowsArchive(executable: string): Promise<Blob> {
  const missing = Object.values(MINGW_LICENCES).find((path) => !existsSync(path));
  if (missing) throw new UserError(`${missing} is not there: release from Debian or Ubuntu`);
  const zip = new ZipWriter(new BlobWriter(), { useWebWorkers: false });
  const add = (name: string, content: Blob | string) =>
    zip.add(`${WINDOWS_NAME}/${name}`, typeof content === "string" ? new TextReader(content) : new BlobReader(content));
  await add("engine.exe", Bun.file(executable));
  for (const name of ["LICENSE", "NOTICE"]) await add(name, Bun.file(projectPath(name)));
  for (const name of (await readFiles(projectPath("docs"))).keys())
    await add(`docs/${name}`, Bun.file(projectPath("docs", name)));
  for (const [name, text] of await gatherLicences()) await add(`licenses/${name}`, text);
  for (const [name, path] of Object.entries(MINGW_LICENCES)) await add(`licenses/${name}`, Bun.file(path));
  return zip.close();
}
