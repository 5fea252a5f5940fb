import { expect, test } from "bun:test";
import { chmodSync, linkSync, renameSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_SETTINGS } from "../../src/common/inference/settings.ts";
import { OpenedFiles } from "../../src/models/opened-files.ts";
import { scratchFolder } from "../support/scratch.ts";

/** As a store that gives all files one date writes them. */
function write(path: string, content: string): string {
  writeFileSync(path, content);
  utimesSync(path, 1, 1);
  return path;
}

const CHANGES: [string, (path: string) => void, string?][] = [
  ["a write that keeps the size and the date", (path) => write(path, "new"), "overwritten"],
  [
    "a write under another name",
    (path) => {
      renameSync(path, `${path}.old`);
      writeFileSync(`${path}.old`, "new");
    },
    "overwritten",
  ],
  ["mv over it", (path) => renameSync(write(`${path}.new`, "new"), path), "replaced"],
  [
    "a link in its place",
    (path) => {
      rmSync(path);
      symlinkSync(write(`${path}.new`, "new"), path);
    },
    "replaced",
  ],
  ["a rename", (path) => renameSync(path, `${path}.old`)],
  ["a deletion", (path) => rmSync(path)],
  ["a hard link", (path) => linkSync(path, `${path}.link`)],
  ["chmod", (path) => chmodSync(path, 0o400)],
];

test.each(CHANGES.map(([name, change, how]) => ({ name, change, how })))("$name is $how", async ({ change, how }) => {
  const path = write(join(scratchFolder(), "m.gguf"), "old");
  const files = new OpenedFiles([path]);
  // File times move in ticks of the kernel's clock.
  await Bun.sleep(20);
  change(path);
  expect([files.overwritten(), files.replaced()]).toEqual([how === "overwritten", how !== undefined]);
  expect(files.outdated).toBe(how && `${path} was ${how}`);
  files.close();
});

test("every shard and companion counts", () => {
  const names = ["m-00001-of-00002", "m-00002-of-00002", "projector", "drafter", "adapter"];
  const folder = scratchFolder();
  const paths = names.map((name) => write(join(folder, `${name}.gguf`), "old"));
  for (const path of paths) {
    const files = OpenedFiles.of({
      ...DEFAULT_SETTINGS,
      path: paths[0],
      projector: { path: paths[2], offload: true },
      draft: { kind: "model", path: paths[3] },
      adapters: [{ path: paths[4], scale: 1 }],
    });
    write(path, "longer");
    expect([files.overwritten(), files.outdated]).toEqual([true, `${path} was overwritten`]);
    files.close();
  }
});
