import { existsSync } from "node:fs";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { buildCachePath, exclusively } from "./layout.ts";
import { requireToolchain } from "./toolchain.ts";

interface Keys {
  /** A key of the inputs whose change needs a build from scratch, such as the pin and the options. */
  setUp: string;
  /** A key of the inputs whose change needs only an incremental build. */
  sources: string;
}

/** A folder that `build` fills once for each pair of keys. Builds with the same `setUp` share a `work` folder. */
export async function cachedBuild(
  name: string,
  { setUp, sources }: Keys,
  build: (work: string, staging: string) => Promise<void>,
): Promise<string> {
  const result = buildCachePath(`${name}-${contentKey(setUp, sources)}`);
  if (existsSync(result)) return result;
  requireToolchain();
  const work = buildCachePath(`work-${name}-${setUp}`);
  return exclusively(work, () => ensureFolder(result, (staging) => build(work, staging)));
}
