import { expect, test } from "bun:test";
import { dirname } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { SHARED_SIGNATURES } from "../../src/runtime/library.ts";

const PARTS = new Set([...new Bun.Glob("*/*.cpp").scanSync(projectPath("ffi"))].map((file) => dirname(file)));
const SCALARS = {
  int32_t: "i32",
  uint32_t: "u32",
  int64_t: "i64",
  uint64_t: "u64",
  float: "f32",
  double: "f64",
  bool: "bool",
  void: "void",
};

interface Signature {
  args: readonly string[];
  returns: string;
}

function kindOf(declaration: string): string {
  if (declaration.includes("*")) return "pointer";
  const type = declaration.replace("const ", "").trim().split(/\s+/)[0];
  return SCALARS[type as keyof typeof SCALARS] ?? `unknown type ${type}`;
}

async function inC(header: string): Promise<Record<string, Signature>> {
  const text = await Bun.file(projectPath("ffi", header)).text();
  const functions = [...text.matchAll(/^ENGINE_API ([^(]+?)\s*(\w+)\(([^)]*)\);/gm)];
  return Object.fromEntries(
    functions.map(([, returns, name, args]) => [
      name,
      { args: args ? args.split(",").map(kindOf) : [], returns: kindOf(returns) },
    ]),
  );
}

function inTypeScript(signatures: Record<string, Signature>): Record<string, Signature> {
  const kind = (type: string) => (["ptr", "buffer", "cstring"].includes(type) ? "pointer" : type);
  return Object.fromEntries(
    Object.entries(signatures).map(([name, { args, returns }]) => [
      name,
      { args: args.map(kind), returns: kind(returns) },
    ]),
  );
}

test.each([...PARTS].filter((part) => part !== "shared"))(
  "the %s part has the same functions in C and TypeScript",
  async (part) => {
    const module = await import(`../../src/runtime/${part}/signatures.ts`);
    const declared = await inC(`${part}/${part}.h`);
    expect(Object.keys(declared)).not.toBeEmpty();
    expect(inTypeScript(module[`${part.toUpperCase()}_SIGNATURES`])).toEqual(declared);
  },
);

test("so have the functions that all parts share", async () => {
  expect(inTypeScript(SHARED_SIGNATURES)).toEqual(await inC("shared/reply.h"));
});
