import { rm } from "node:fs/promises";
import { join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { UserError } from "../../src/common/support/errors.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { buildCachePath } from "./layout.ts";
import { run } from "./shell.ts";

export interface Pin {
  package: string;
  integrity: string;
}

/** The folder that holds `member` of a pinned npm tarball. npm fetches it, so the user's registry settings apply. */
export async function unpackPinned(pin: Pin, member: string): Promise<string> {
  const folder = await ensureFolder(buildCachePath(`tarball-${contentKey(pin.integrity, member)}`), async (staging) => {
    console.error(`Fetching ${pin.package}`);
    const tarball = join(staging, (await run(["npm", "pack", "--silent", pin.package], staging)).trim());
    const digest = new Bun.CryptoHasher("sha512").update(await Bun.file(tarball).bytes()).digest("base64");
    if (`sha512-${digest}` !== pin.integrity) {
      throw new UserError(`${pin.package} does not match its hash in third_party/llama.cpp.json: got sha512-${digest}`);
    }
    await run(["tar", "-xzf", tarball, `package/${member}`], staging);
    await rm(tarball);
  });
  return join(folder, "package", member);
}
