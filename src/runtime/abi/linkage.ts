// Reads a library's symbol tables without loading it, so that it works for a library whose driver is absent, and for a
// build for Windows.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { libraryName } from "../../common/system/libraries.ts";

/** What a library offers and needs. Of a DLL, only the exports are read. */
export interface Linkage {
  exports: string[];
  imports: string[];
  /** The folders in which it looks for other libraries. CMake puts the build's own folder here. */
  runPath: string[];
}

// From the ELF specification.
const SHT_DYNAMIC = 6;
const SHT_DYNSYM = 11;
const DT_RPATH = 15;
const DT_RUNPATH = 29;

/** The path of `libNAME.so` in a folder, where it may end in a version or be a DLL. */
export function libraryFile(folder: string, library: string): string | undefined {
  const file = readdirSync(folder).find((name) => libraryName(name) === libraryName(library));
  return file && join(folder, file);
}

/** A library that is absent, or is no 64-bit ELF or PE file, has no symbols. */
export function linkageOf(folder: string, library: string): Linkage {
  const found: Linkage = { exports: [], imports: [], runPath: [] };
  const path = libraryFile(folder, library);
  const bytes = path ? readFileSync(path) : Buffer.alloc(0);
  try {
    if (bytes.toString("latin1", 0, 5) === "\x7fELF\x02") readElf(bytes, found);
    else if (bytes.toString("latin1", 0, 2) === "MZ") readPe(bytes, found);
  } catch (error) {
    // The file is cut short, which the loader reports in its own words.
    if (!(error instanceof RangeError)) throw error;
  }
  return found;
}

/** Whether a library exports a name that starts with `prefix`. A C++ name goes on with the types of its arguments. */
export function hasExport(folder: string, library: string, prefix: string): boolean {
  return linkageOf(folder, library).exports.some((name) => name.startsWith(prefix));
}

function readElf(bytes: Buffer, { exports, imports, runPath }: Linkage): void {
  const long = (at: number) => Number(bytes.readBigUInt64LE(at));
  const section = (index: number) => long(0x28) + index * bytes.readUInt16LE(0x3a);
  for (let index = 0; index < bytes.readUInt16LE(0x3c); index++) {
    const header = section(index);
    const type = bytes.readUInt32LE(header + 4);
    if (type !== SHT_DYNSYM && type !== SHT_DYNAMIC) continue;
    const strings = long(section(bytes.readUInt32LE(header + 40)) + 24);
    const start = long(header + 24);
    for (let at = start; at < start + long(header + 32); at += type === SHT_DYNSYM ? 24 : 16) {
      if (type === SHT_DYNSYM) {
        const isDefined = bytes.readUInt16LE(at + 6) !== 0;
        (isDefined ? exports : imports).push(textAt(bytes, strings + bytes.readUInt32LE(at)));
      } else if (long(at) === DT_RPATH || long(at) === DT_RUNPATH) {
        runPath.push(...textAt(bytes, strings + long(at + 8)).split(":"));
      }
    }
  }
}

function readPe(bytes: Buffer, { exports }: Linkage): void {
  const word = (at: number) => bytes.readUInt32LE(at);
  const header = word(0x3c);
  const firstSection = header + 24 + bytes.readUInt16LE(header + 20);
  const sections = Array.from({ length: bytes.readUInt16LE(header + 6) }, (_, index) => firstSection + 40 * index);
  // The tables refer to each other by their addresses in memory, and sections are listed in the order of those.
  const inFile = (address: number) => {
    const section = sections.findLast((each) => word(each + 12) <= address) ?? bytes.length;
    return address - word(section + 12) + word(section + 20);
  };
  const directory = inFile(word(header + 24 + 112));
  const names = inFile(word(directory + 32));
  for (let index = 0; index < word(directory + 24); index++)
    exports.push(textAt(bytes, inFile(word(names + 4 * index))));
}

function textAt(bytes: Buffer, start: number): string {
  return bytes.toString("utf8", start, bytes.indexOf(0, start));
}
