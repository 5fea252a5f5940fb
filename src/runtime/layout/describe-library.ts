import { CString, dlopen } from "bun:ffi";
import { join } from "node:path";
import { attempt } from "../../common/support/attempt.ts";
import { fileOf, prepareLoad } from "../../common/system/libraries.ts";
import { UNTOUCHED } from "../abi/known-layouts.ts";

/** What a llama.cpp says of itself. Its default parameters are in hexadecimal. */
export interface LibraryDescription {
  model: string;
  context: string;
  /** Only versions since v0.1.0 know their own. */
  version?: string;
  ggml?: string;
}

/** On x86-64, a function returns a large structure in a buffer that it gets as a hidden first argument. */
const RETURNS_STRUCTURE = { args: ["buffer"], returns: "void" } as const;

/** Loads the llama.cpp in `folder` into this process, with no bridge. */
export function describeLibrary(folder: string): LibraryDescription {
  const load = (library: string) => prepareLoad(join(folder, fileOf(library)));
  const defaults = (name: string) => {
    const bytes = Buffer.alloc(2048, UNTOUCHED);
    dlopen(load("libllama.so"), { [name]: RETURNS_STRUCTURE }).symbols[name]?.(bytes);
    return bytes.toString("hex");
  };
  const text = (library: string, name: string) =>
    attempt(() => {
      const pointer = dlopen(load(library), { [name]: { args: [], returns: "ptr" } }).symbols[name]?.();
      return pointer ? new CString(pointer).toString() : undefined;
    });
  return {
    model: defaults("llama_model_default_params"),
    context: defaults("llama_context_default_params"),
    version: text("libllama.so", "llama_version"),
    ggml: text("libggml-base.so", "ggml_version"),
  };
}
