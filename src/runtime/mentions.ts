import { join } from "node:path";
import { libraryIn, type Runtime } from "./manifest.ts";

/** Whether a runtime's library holds a variable's name. One that does not cannot be reading the variable. */
export async function mentions(runtime: Runtime, library: string | undefined, variable: string): Promise<boolean> {
  const file = library && libraryIn(runtime, library);
  if (!file) return false;
  let tail = Buffer.alloc(0);
  for await (const chunk of Bun.file(join(runtime.folder, file)).stream()) {
    const bytes = Buffer.concat([tail, chunk]);
    if (bytes.includes(variable)) return true;
    tail = bytes.subarray(-variable.length);
  }
  return false;
}
