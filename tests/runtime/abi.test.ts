import { expect, test } from "bun:test";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { run } from "../../scripts/build/shell.ts";
import { adapt } from "../../src/runtime/abi/adapt.ts";
import { readDeclarations } from "../../src/runtime/abi/declarations.ts";
import { needsOf, PORTABLE_PARTS, STRUCTURES } from "../../src/runtime/abi/needs.ts";
import { scratchFolder } from "../support/scratch.ts";

const source = await pristineSource();
const headers = ["include", "ggml/include"].map((folder) => join(source, folder));
const needs = needsOf(projectPath("ffi"), headers);

/** The pinned headers, with one edit. */
function edited(file: string, from: RegExp, to: string) {
  const folder = scratchFolder();
  for (const each of headers) cpSync(each, folder, { recursive: true });
  const text = readFileSync(join(folder, file), "utf8");
  expect(text).toMatch(from);
  writeFileSync(join(folder, file), text.replace(from, to));
  return readDeclarations([folder]);
}

test("every field lies where the compiler puts it", async () => {
  const checks = Object.entries(STRUCTURES).flatMap(([kind, structure]) =>
    needs.fields[kind].map(
      ({ name, offset, size }) =>
        `static_assert(offsetof(${structure}, ${name}) == ${offset} && sizeof(${structure}::${name}) == ${size});`,
    ),
  );
  expect(checks.length).toBeGreaterThan(40);
  const path = join(scratchFolder(), "offsets.cpp");
  writeFileSync(path, ['#include "llama.h"', ...checks].join("\n"));
  await run(["c++", "-std=c++17", "-fsyntax-only", ...headers.map((folder) => `-I${folder}`), path]);
});

test("every function of llama.cpp that a part imports is among its needs", async () => {
  const { embeddedRuntime } = await import("../../src/runtime/embedded.ts");
  const { folder } = await embeddedRuntime();
  for (const part of PORTABLE_PARTS) {
    const imports = (await run(["nm", "-Du", join(folder, `libengine-${part}.so`)])).match(/\b(llama|ggml)_\w+/g) ?? [];
    expect(
      imports.filter((name) => !(name in needs.parts[part] || name in needs.parts.core)),
      part,
    ).toEqual([]);
  }
});

test("a field that a fork has added moves those after it", () => {
  const theirs = edited("llama.h", /struct llama_context_params \{/, "$& uint64_t own; bool flag;");
  const { adaptation, parts } = adapt(needs, theirs);
  expect(adaptation.context.fields.slice(0, 3)).toEqual([0, 12, 4]);
  expect(adaptation.context.flags).toEqual({ flag: 8 });
  expect(parts).toEqual(PORTABLE_PARTS);
});

test.each([
  ["llama.h", /typedef struct llama_batch \{/, "$& int32_t own;", "declares llama_batch differently"],
  ["llama.h", /struct llama_model_params \{/, "$& char name[16];", "a field of an unknown size"],
  ["llama.h", /bool kv_unified;/, "", "has no kv_unified"],
  ["llama.h", /uint32_t n_ctx;/, "uint64_t n_ctx;", "has no n_ctx of the type uint32_t"],
  ["llama.h", /int32_t llama_decode\(/, "$&bool eager, ", "declares llama_decode differently"],
  ["llama.h", /llama_n_ctx_seq /, "llama_n_ctx_each ", "it has no llama_n_ctx_seq"],
  ["llama.h", /LLAMA_POOLING_TYPE_LAST = 3/, "LLAMA_POOLING_TYPE_LAST = 9", "LLAMA_POOLING_TYPE_LAST differently"],
  ["ggml-backend.h", /enum ggml_backend_dev_type \{/, "$& GGML_OWN,", "GGML_BACKEND_DEVICE_TYPE"],
  ["ggml.h", /#define GGML_MAX_N_THREADS +512/, "#define GGML_MAX_N_THREADS 1024", "GGML_MAX_N_THREADS"],
])("%s with %p changed is refused", (file, from, to, cause) => {
  expect(() => adapt(needs, edited(file, from, to))).toThrow(cause);
});
