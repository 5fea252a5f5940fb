// Runtimes as earlier releases stored them.
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileSha256 } from "../../src/common/support/hash.ts";
import type { Machine } from "../backend/double.ts";

export const NO_COMPILER = { CXX: "no-such-c++" };

export function folderOf(machine: Machine, name: string): string {
  return join(machine.env.ENGINE_DATA_DIR, "runtimes", name);
}

/**
 * Turns a runtime into one of the format 1 or 2, which had no traits and no copy of the headers. Its bridge becomes
 * files that cannot be loaded, unless it is to be kept, so that only a new bridge can serve.
 */
export async function makeEarlier(folder: string, { keepsBridge = false } = {}): Promise<void> {
  rmSync(join(folder, "headers.tar.gz"), { force: true });
  const file = Bun.file(join(folder, "runtime.json"));
  const { bridge: _bridge, traits: _traits, ...manifest } = await file.json();
  for (const library of manifest.libraries) {
    if (keepsBridge || !library.name.startsWith("libengine-")) continue;
    await Bun.write(join(folder, library.name), "an earlier bridge");
    library.sha256 = await fileSha256(join(folder, library.name));
  }
  delete manifest.adaptation?.pin;
  await file.write(JSON.stringify({ ...manifest, format: manifest.adaptation ? 2 : 1, patches: [] }));
}

/** The hash of each file directly in a folder, and the name of each folder in it. */
export async function contentOf(folder: string): Promise<string[]> {
  const entries = readdirSync(folder, { withFileTypes: true });
  const described = entries.map(async (each) =>
    each.isFile() ? `${each.name} ${await fileSha256(join(folder, each.name))}` : each.name,
  );
  return (await Promise.all(described)).sort();
}

/** What `engine runtime list` says of the first added runtime, with no compiler at hand. */
export async function listed(machine: Machine) {
  const { stdout, stderr } = await machine.run(["runtime", "list", "--json"], NO_COMPILER);
  return { ...JSON.parse(stdout)[1], stderr };
}
