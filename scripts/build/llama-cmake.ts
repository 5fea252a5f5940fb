import { join } from "node:path";
import pins from "../../third_party/llama.cpp.json";
import { buildWithCmake } from "./cmake.ts";
import { type Files, mirror, readFiles } from "./files.ts";
import { projectPath } from "./layout.ts";
import { checkOutPatched, type Patch } from "./llama-source.ts";

export const COMMON_OPTIONS = {
  BUILD_SHARED_LIBS: "ON",
  CMAKE_BUILD_WITH_INSTALL_RPATH: "ON",
  CMAKE_INSTALL_RPATH: "$ORIGIN",
  // The prebuilt backends ask for libggml-base.so without a version.
  CMAKE_PLATFORM_NO_VERSIONED_SONAME: "ON",
  GGML_BACKEND_DL: "ON",
  GGML_CCACHE: "OFF",
  GGML_CPU: "OFF",
  GGML_NATIVE: "OFF",
  GGML_OPENMP: "OFF",
  LLAMA_BUILD_APP: "OFF",
  LLAMA_BUILD_EXAMPLES: "OFF",
  LLAMA_BUILD_IS_DEV: "OFF",
  LLAMA_BUILD_TESTS: "OFF",
  LLAMA_OPENSSL: "OFF",
  LLAMA_USE_PREBUILT_UI: "OFF",
};

export const CPU_VARIANTS = { GGML_CPU: "ON", GGML_CPU_ALL_VARIANTS: "ON" };

/** What we include into llama.cpp's own build: `build.cmake`, and these files beside it. */
export function readAdditions(...names: string[]): Promise<Files> {
  return readFiles(projectPath("third_party"), `{build.cmake,${names}}`);
}

interface LlamaBuild {
  patches: Patch[];
  additions: Files;
  options: Record<string, string>;
  target: string;
}

/** Runs llama.cpp's own build in `work`. Returns the folders of its source and of its binaries. */
export async function compileLlama(work: string, { patches, additions, options, target }: LlamaBuild) {
  const [source, output] = [join(work, "source"), join(work, "output")];
  await checkOutPatched(source, patches);
  await mirror(new Map([["all.cmake", Buffer.concat([...additions.values()])]]), join(work, "additions"));
  await buildWithCmake({
    label: `llama.cpp ${pins.version}`,
    source,
    output,
    options: { ...options, CMAKE_PROJECT_INCLUDE: join(work, "additions/all.cmake") },
    target,
  });
  return { source, binaries: join(output, "bin") };
}
