import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { type Static, Type } from "@sinclair/typebox";
import { writeAtomically } from "../../common/support/atomic.ts";
import { dataPath } from "../../common/support/paths.ts";
import { readUserFile } from "../../common/support/user-file.ts";
import { lockFile } from "../../common/system/file-lock.ts";

/** A name stands in log lines and in the labels of metrics, so it is one plain word. */
export const KEY_NAME = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._@-]{0,63}$/u;

const closed = { additionalProperties: false };

const NamedKey = Type.Object(
  {
    name: Type.String({ minLength: 1 }),
    role: Type.Union([Type.Literal("user"), Type.Literal("admin")]),
    sha256: Type.String({ pattern: "^[0-9a-f]{64}$", description: "the key's SHA-256 in hexadecimal" }),
    created: Type.String(),
    /** Without it, the key may use every model. */
    models: Type.Optional(Type.Array(Type.String())),
    daily_tokens: Type.Optional(Type.Integer({ minimum: 1 })),
  },
  closed,
);

/** A key that `engine keys add` made. The key itself is stored nowhere. */
export type NamedKey = Static<typeof NamedKey>;

const KeysFile = Type.Object(
  {
    version: Type.Literal(1, { description: "1, the newest format that this engine reads" }),
    keys: Type.Array(NamedKey),
  },
  closed,
);

export function namedKeysPath(): string {
  return dataPath("keys.json");
}

export function readNamedKeys(path = namedKeysPath()): NamedKey[] {
  return existsSync(path) ? readUserFile(path, KeysFile).keys : [];
}

/** Replaces the stored keys with what `change` makes of them. It holds a lock, so that no revocation is overwritten. */
export async function changeNamedKeys(change: (keys: NamedKey[]) => NamedKey[]): Promise<NamedKey[]> {
  const path = namedKeysPath();
  await mkdir(dirname(path), { recursive: true });
  await using _ = await lockFile(`${path}.lock`, () => {});
  const keys = change(readNamedKeys(path));
  const text = `${JSON.stringify({ version: 1, keys }, null, 2)}\n`;
  await writeAtomically(path, (temporary) => writeFile(temporary, text, { mode: 0o600, flush: true }));
  return keys;
}

/** A new key, and its hash. With 192 random bits, a fast hash without a salt is enough. */
export function newKey(): { key: string; sha256: string } {
  const key = `sk-${crypto.getRandomValues(new Uint8Array(24)).toHex()}`;
  return { key, sha256: Bun.SHA256.hash(key, "hex") };
}
