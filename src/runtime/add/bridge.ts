// Gives an added runtime a bridge: the built-in one where that can be shown to fit, or one compiled for it.
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { adapt } from "../abi/adapt.ts";
import { readDeclarations } from "../abi/declarations.ts";
import { PORTABLE_PARTS, readNeeds } from "../abi/needs.ts";
import type { Adaptation, StoredRuntime } from "../manifest.ts";
import type { BuiltInBridge } from "./built-in-bridge.ts";
import { compileBridge, findCompiler } from "./compile.ts";
import { HEADERS_FILE, type Headers } from "./headers.ts";

/** The version of llama.cpp that was built in while `runtime.json` had the format 2. */
const FORMAT_2_PIN = "v0.9.0";

/** Makes the bridge for a build whose headers are known. Returns an adaptation if it is the built-in bridge. */
export async function bridgeFromHeaders(bridge: BuiltInBridge, headers: Headers): Promise<Adaptation | undefined> {
  const compiler = findCompiler();
  // Only a source tree has the headers for the parts that draft and see, so it is worth compiling for.
  if (compiler && headers.optional.length > 0) return void (await compileBridge(compiler, headers, bridge.folder));
  let adapted: ReturnType<typeof adapt>;
  try {
    adapted = adapt(readNeeds(bridge.builtIn.folder), readDeclarations(headers.core));
  } catch (error) {
    if (compiler) return void (await compileBridge(compiler, headers, bridge.folder));
    const way = "install g++, or run engine runtime pack on a machine that has it and add that archive here";
    throw new UserError(
      `the built-in bridge does not fit this llama.cpp (${messageOf(error)}), and there is no C++ compiler: ${way}`,
    );
  }
  await bridge.copyParts(adapted.parts);
  return { ...adapted.adaptation, pin: bridge.builtIn.manifest.llamaVersion };
}

/**
 * Gives the built-in bridge to a build with no headers. Its default parameters must equal the built-in llama.cpp's byte
 * for byte, unless the bridge that it had `before` tells where they lie.
 */
export async function bridgeWithoutHeaders(
  bridge: BuiltInBridge,
  before?: StoredRuntime,
): Promise<Adaptation | undefined> {
  const { builtIn, folder } = bridge;
  const pin = builtIn.manifest.llamaVersion;
  const layout = await bridge.compareLayout();
  const adaptation = layout === "different" && before ? await earlierAdaptation(bridge, before) : undefined;
  if (layout !== "same" && !adaptation) {
    const problem =
      layout === "different" ? "lays its parameters out differently from" : "does not load, or lacks functions of";
    const way = "give --headers the source of its version, or run its llama-server as an outside server";
    throw new UserError(`that llama.cpp has no include/llama.h, and ${problem} llama.cpp ${pin}: ${way}`);
  }
  await bridge.copyParts(PORTABLE_PARTS);
  // These headers describe it as well as is known, and will still do so once the built-in llama.cpp has moved on.
  if (!adaptation) await copyFile(join(builtIn.folder, HEADERS_FILE), join(folder, HEADERS_FILE));
  return adaptation && { ...adaptation, pin };
}

async function earlierAdaptation(bridge: BuiltInBridge, before: StoredRuntime): Promise<Adaptation | undefined> {
  const { adaptation } = before.manifest;
  if (adaptation)
    return (adaptation.pin ?? FORMAT_2_PIN) === bridge.builtIn.manifest.llamaVersion ? adaptation : undefined;
  const core = join(before.folder, "libengine-core.so");
  if (!existsSync(core)) return undefined;
  log.debug(`finding the parameters' places through ${core}`);
  return bridge.measure(core);
}
