import { LAYOUT_SIGNATURES } from "../runtime/layout/signatures.ts";
import { BridgeLibrary } from "../runtime/library.ts";

/** `engine __layout RUNTIME_FOLDER` prints a key of the layout of that runtime's parameters. */
export function runLayoutChild(): void {
  const library = new BridgeLibrary(process.argv[3] ?? "", "layout", LAYOUT_SIGNATURES);
  console.log(Bun.SHA256.hash(library.bytes(library.call.engine_layout()), "hex"));
}
