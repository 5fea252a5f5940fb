import { expect, test } from "bun:test";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { run } from "../../scripts/build/shell.ts";
import { cutAround, writeArchive } from "../../scripts/pack/archive.ts";
import { scratchFolder } from "../support/engine.ts";

test("run.sh joins the executable again, and a repack compresses only what has changed", async () => {
  const [folder, cache] = [scratchFolder(), scratchFolder()];
  const library = { path: "bin/library.so", bytes: Buffer.from("# a library\n") };
  const absent = { path: "bin/peer.so", bytes: Buffer.from("# not in the executable\n") };

  for (const version of ["one", "two"]) {
    const executable = Buffer.from(`#!/bin/sh\n${library.bytes}echo ${version} "$1"\n`);
    const { order, rest } = cutAround(executable, [absent, library], "pieces");
    expect(Buffer.concat(rest.map(({ bytes }) => bytes)).includes(library.bytes)).toBe(false);
    const changing = [
      ...rest,
      { path: "engine.pieces", bytes: Buffer.from(order.join("\n")) },
      { path: "run.sh", bytes: readFileSync(projectPath("scripts/pack/run.sh")), executable: true },
    ];
    await writeArchive(join(folder, "pack.tar.xz"), { root: "pack", lasting: [[library], [absent]], changing, cache });
    await run(["tar", "-xf", "pack.tar.xz"], folder);

    expect(await run([join(folder, "pack/run.sh"), "bench", "pack.tar.xz"], folder)).toBe(`${version} bench\n`);
    expect(readFileSync(join(folder, "pack/engine"))).toEqual(executable);
    expect(readdirSync(cache)).toHaveLength(2);
  }
});
