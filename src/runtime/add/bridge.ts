// Gives an added runtime a bridge: the built-in one where that can be shown to fit, or one compiled for it.
import { existsSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { adapt } from "../abi/adapt.ts";
import { readDeclarations } from "../abi/declarations.ts";
import { KNOWN_VERSIONS, knownAdaptation } from "../abi/known-layouts.ts";
import { PORTABLE_PARTS, readNeeds } from "../abi/needs.ts";
import type { LibraryDescription } from "../layout/describe-library.ts";
import type { Adaptation, StoredRuntime } from "../manifest.ts";
import type { BuiltInBridge } from "./built-in-bridge.ts";
import { compileBridge, findCompiler } from "./compile.ts";
import { HEADERS_FILE, type Headers } from "./headers.ts";
import { UNKNOWN_VERSION } from "./survey.ts";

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
 * Gives the built-in bridge to a build with no headers. Its default parameters must be those of the built-in llama.cpp or
 * of a known older one, unless the bridge that it had `before` tells where they lie. `version` is what its files say.
 */
export async function bridgeWithoutHeaders(
  bridge: BuiltInBridge,
  version: string,
  before?: StoredRuntime,
): Promise<Adaptation | undefined> {
  const { builtIn, folder } = bridge;
  const pin = builtIn.manifest.llamaVersion;
  const layout = await bridge.compareLayout();
  const library = layout === "same" ? undefined : await bridge.describe();
  const earlier = layout === "different" && before ? await earlierAdaptation(bridge, before) : undefined;
  const adaptation = earlier ?? (library && recognised(bridge, library));
  if (layout !== "same" && !adaptation) {
    const problem = library
      ? `lays its parameters out differently from ${[...KNOWN_VERSIONS, pin].join(", ")}`
      : "does not load";
    const way = "give --headers the source of its version, or run its llama-server as an outside server";
    throw new UserError(`${nameOf(version, library)} has no include/llama.h, and ${problem}: ${way}`);
  }
  await bridge.copyParts(PORTABLE_PARTS);
  // These headers describe it as well as is known, and will still do so once the built-in llama.cpp has moved on.
  if (!adaptation) await copyFile(join(builtIn.folder, HEADERS_FILE), join(folder, HEADERS_FILE));
  return adaptation && { ...adaptation, pin };
}

function recognised(bridge: BuiltInBridge, { model, context }: LibraryDescription): Adaptation | undefined {
  const defaults = { model: Buffer.from(model, "hex"), context: Buffer.from(context, "hex") };
  const known = knownAdaptation(readNeeds(bridge.builtIn.folder), defaults);
  // That sampler did not change in the same commit as the parameters, so the library's own evidence comes first.
  return known && { ...known, dryTakesContext: bridge.dryTakesContext() ?? known.dryTakesContext };
}

function nameOf(version: string, library?: LibraryDescription): string {
  const known = library?.version ?? version;
  if (known !== UNKNOWN_VERSION) return `llama.cpp ${known}`;
  return library?.ggml ? `that llama.cpp, with ggml ${library.ggml},` : "that llama.cpp";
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
