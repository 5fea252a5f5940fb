// Reads llama.cpp's public C headers, as far as is needed to tell whether two versions can be called alike.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

const HEADERS = ["llama.h", "ggml.h", "ggml-backend.h", "ggml-cpu.h", "ggml-rpc.h"];

/** Words that change no layout and no call. */
const NOISE = /\b(struct|enum|const|GGML_RESTRICT)\b/g;

export interface Declarations {
  /** Each function, type and constant, in a spelling without comments, spacing and the names of arguments. */
  texts: Map<string, string>;
  /** The constants of each enumeration. */
  enumerations: Map<string, string[]>;
  /** The types that are pointers under another name. */
  pointers: Set<string>;
}

export function withoutComments(source: string): string {
  return source.replace(/"(?:\\.|[^"\\\n])*"|\/\/.*|\/\*[\s\S]*?\*\//g, " ");
}

export function namesIn(text: string): string[] {
  return text.match(/\b(llama|ggml|LLAMA|GGML)_\w+/g) ?? [];
}

/** What the headers in `folders` declare. */
export function readDeclarations(folders: string[]): Declarations {
  const paths = HEADERS.flatMap((name) => folders.map((folder) => join(folder, name)).find(existsSync) ?? []);
  const source = withoutComments(paths.map((path) => readFileSync(path, "utf8")).join("\n"));
  const found: Declarations = { texts: new Map(), enumerations: new Map(), pointers: new Set() };
  const each = (text: string, pattern: RegExp, visit: (...groups: string[]) => unknown) => {
    for (const [, ...groups] of text.matchAll(pattern)) visit(...groups);
  };
  each(source, /^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(\S.*)/gm, (name, value) => found.texts.set(name, tidy(value)));

  const code = source.replace(/^[ \t]*#.*/gm, "");
  each(code, /\b(?:LLAMA|GGML|GGML_BACKEND)_API\s([^;(]*?)(\w+)\s*\(([^;]*?)\)\s*[;,]/g, (result, name, list) =>
    found.texts.set(name, signature(result, list)),
  );
  each(code, /\btypedef\s([^;({]*)\(\s*\*\s*(\w+)\s*\)\s*\(([^;]*)\)\s*;/g, (result, name, list) => {
    found.texts.set(name, signature(result, list));
    found.pointers.add(name);
  });
  each(code, /\btypedef\s([^;({]*?)(\w+)\s*;/g, (type, name) => {
    if (tidy(type) !== name) found.texts.set(name, tidy(type));
    if (type.includes("*")) found.pointers.add(name);
  });
  each(code, /\bstruct\s+(\w+)\s*\{((?:[^{}]|\{[^{}]*\})*)\}/g, (name, body) => found.texts.set(name, tidy(body)));
  each(code, /\benum\s+(\w+)\s*\{([^}]*)\}/g, (name, body) => {
    const constants = constantsOf(body);
    found.enumerations.set(name, [...constants.keys()]);
    for (const [constant, value] of constants) found.texts.set(constant, value);
  });
  return found;
}

function tidy(text: string): string {
  const tokens = text.replace(NOISE, " ").match(/\w+|\S/g) ?? [];
  return tokens.map((token) => (token === "int" ? "int32_t" : token)).join(" ");
}

function signature(result: string, list: string): string {
  const types = list.split(",").map((argument) => tidy(argument).replace(/ \w+$/, ""));
  return `${tidy(result)}(${types.join(", ")})`;
}

function constantsOf(body: string): Map<string, string> {
  const constants = new Map<string, string>();
  let value = "-1";
  for (const [, name = "", given] of body.matchAll(/(\w+)\s*(?:=([^,]+))?/g)) {
    value = given?.trim() ?? `${Number(value) + 1}`;
    constants.set(name, value);
  }
  return constants;
}
