const MAGIC = "ENGINEKV";

/** A file of any other version is a miss. */
const VERSION = 1;

export const HEADER_BYTES = 20;

/** What goes before a block's state in its file: the magic, the version, and a checksum of the state and its name. */
export function headerFor(name: string, state: Uint8Array): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.write(MAGIC);
  header.writeUInt32LE(VERSION, MAGIC.length);
  header.writeBigUInt64LE(Bun.hash.xxHash3(state) ^ Bun.hash.xxHash3(name), MAGIC.length + 4);
  return header;
}

/** The state in a file, or nothing if the file is damaged, renamed or of another version. */
export function stateIn(name: string, file: Uint8Array): Uint8Array | undefined {
  const state = file.subarray(HEADER_BYTES);
  return headerFor(name, state).equals(file.subarray(0, HEADER_BYTES)) ? state : undefined;
}
