import { measure, type Observe } from "../runtime/abi/measure.ts";
import { readNeeds } from "../runtime/abi/needs.ts";
import { encodeOptions } from "../runtime/core/options.ts";
import { describeLibrary } from "../runtime/layout/describe-library.ts";
import { LAYOUT_SIGNATURES } from "../runtime/layout/signatures.ts";
import { BridgeLibrary, cString } from "../runtime/library.ts";

/**
 * `engine __layout RUNTIME_FOLDER` prints a key of the layout of that runtime's parameters. With the path of a core that
 * was compiled for the runtime, and the built-in runtime's folder, it prints where each parameter lies, as JSON. With
 * `--describe` it prints what the runtime's llama.cpp says of itself.
 */
export function runLayoutChild(): void {
  const [folder = "", core, builtIn = ""] = process.argv.slice(3);
  if (core === "--describe") {
    console.log(JSON.stringify(describeLibrary(folder)));
    return;
  }
  const library = new BridgeLibrary(folder, "layout", LAYOUT_SIGNATURES);
  if (!core) {
    console.log(Bun.SHA256.hash(library.bytes(library.call.engine_layout()), "hex"));
    return;
  }
  const observe: Observe = (kind, options) => {
    const status = library.call.engine_passed_parameters(
      cString(core),
      Number(kind === "context"),
      encodeOptions(options),
    );
    const reply = Buffer.from(library.bytes(status));
    return { defaults: reply.subarray(0, reply.length / 2), passed: reply.subarray(reply.length / 2) };
  };
  const needs = readNeeds(builtIn);
  console.log(JSON.stringify({ model: measure("model", needs, observe), context: measure("context", needs, observe) }));
}
