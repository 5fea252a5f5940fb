/** A short, stable name for some content. Parts are length-prefixed, so their boundaries count. */
export function contentKey(...parts: (string | NodeJS.TypedArray)[]): string {
  const hasher = new Bun.CryptoHasher("sha256");
  for (const part of parts) hasher.update(`${part.length}:`).update(part);
  return hasher.digest("hex").slice(0, 32);
}

/** The SHA-256 of a file in hex, read in bounded memory. */
export function fileSha256(path: string): Promise<string> {
  return fileDigest(path, new Bun.CryptoHasher("sha256"));
}

/** Feeds a file to `hasher`, and gives the digest in hex. */
export async function fileDigest(path: string, hasher: Bun.CryptoHasher): Promise<string> {
  for await (const chunk of Bun.file(path).stream()) hasher.update(chunk);
  return hasher.digest("hex");
}
