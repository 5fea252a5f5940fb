import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Type } from "@sinclair/typebox";
import { readUserFile } from "../../../src/common/support/user-file.ts";
import { scratchFolder } from "../../support/scratch.ts";

const Schema = Type.Object(
  {
    name: Type.String(),
    sizes: Type.Array(Type.Integer({ minimum: 1 })),
    mode: Type.Optional(Type.Union([Type.Literal("fast"), Type.Literal("small")])),
  },
  { additionalProperties: false },
);
const CLEAN = '{\n"name": "café // 1",\n"sizes": [1, 2]\n}';

function read(content: string | Buffer) {
  const path = join(scratchFolder(), "my réglages.json");
  writeFileSync(path, content);
  return readUserFile(path, Schema);
}

test.each([
  ["a BOM", `\ufeff${CLEAN}`],
  ["UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
  ["big-endian UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le").swap16()],
  ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
  ["comments", `// mine\r${CLEAN.replace("[", "/* MiB */ [")}`],
  ["a null field", CLEAN.replace("]", '], "mode": null')],
  ["trailing commas", CLEAN.replace("2]", "2,],")],
])("a file with %s reads as the clean one", (_, content) => {
  expect(read(content)).toEqual({ name: "café // 1", sizes: [1, 2] });
});

test.each([
  [CLEAN.replace('1",', '1"'), 'line 3: comma expected at "sizes"'],
  [CLEAN.replace('"sizes"', "“sizes”"), "line 3: invalid symbol at “sizes”: JSON takes straight double quotes"],
  [CLEAN.replace("\n}", ""), "close brace expected at the end"],
  [CLEAN.replace("]", '],\n"name": "b"'), 'line 4: "name" is given twice'],
  [CLEAN.replace("2", "\n0"), "line 4: sizes.1: expected greater or equal to 1, not 0"],
  [CLEAN.replace("sizes", "szies"), "line 3: szies is unknown: did you mean sizes?"],
  [CLEAN.replace("]", '], "mode": "slow"'), 'line 3: mode: expected "fast" or "small", not "slow"'],
  ['{"sizes": []}', "name is missing"],
  ["[]", "the file: expected object"],
  [" // nothing\n", "is empty"],
  [Buffer.from(CLEAN, "utf16le"), "UTF-16 with no byte-order mark: save it as UTF-8"],
  [Buffer.from("{}", "utf16le").swap16(), "UTF-16 with no byte-order mark: save it as UTF-8"],
  [Buffer.from("語言", "utf16le"), "UTF-16 with no byte-order mark: save it as UTF-8"],
  [Buffer.from("語語", "utf16le"), "nor UTF-16 with a byte-order mark"],
  [Buffer.from(CLEAN, "latin1"), "line 2: not UTF-8"],
])("a fault is named with its place (%#)", (content, message) => {
  expect(() => read(content)).toThrow(message);
});

test("a choice among fixed words may be in any letter case, and other text keeps its own", () => {
  expect(read('{"name": "FAST", "sizes": [], "mode": "FAST"}')).toEqual({ name: "FAST", sizes: [], mode: "fast" });
});

test("a missing file and a folder are named", () => {
  expect(() => readUserFile("~/no such.json", Schema)).toThrow("cannot read ~/no such.json: there is no such file");
  expect(() => readUserFile(scratchFolder(), Schema)).toThrow("it is a folder");
});
