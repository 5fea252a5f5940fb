import { existsSync, statSync } from "node:fs";
import { UserError } from "../../common/support/errors.ts";
import { readUserText } from "../../common/support/user-text.ts";
import { hasKeys, type Keys } from "../../server/api/settings.ts";
import { namedKeysPath, readNamedKeys } from "../../server/keys/named-keys.ts";
import type { Flags } from "../flags/flag.ts";
import { SERVER } from "../flags/server-flags.ts";

const ADMIN_MARK = /\s+admin$/i;

/** Stands for the config files among the paths of the key files. */
const CONFIG = "";

/** The files that hold keys. That of `engine keys` is among them even before it exists. */
export function keyPaths(flags: Flags): string[] {
  return [...flags.all(SERVER.apiKeyFiles), ...(flags.get(SERVER.namedKeys) === false ? [] : [namedKeysPath()])];
}

/** The API keys of the flags, of each key file, of `engine keys` and of the config, in that order. */
export class KeySources {
  /** The key files that can be read again, which a pipe cannot. */
  private readonly paths: string[];
  private readonly given: Keys;
  private written = new Map<string, Keys>();

  constructor(flags: Flags) {
    this.given = { apiKeys: flags.all(SERVER.apiKeys).flat(), adminKeys: flags.all(SERVER.adminKeys).flat() };
    for (const path of keyPaths(flags)) if (this.isInUse(path)) this.readAgain(path);
    this.paths = keyPaths(flags).filter((path) => path === namedKeysPath() || statSync(path).isFile());
  }

  /** The files to read again after a change. */
  get files(): string[] {
    return this.paths.filter((path) => this.isInUse(path));
  }

  get all(): Keys {
    return joinKeys([this.given, ...this.written.values()]);
  }

  /** Revokes the keys that have left the file, even if they are the last. */
  readAgain(path: string): void {
    this.written.set(path, path === namedKeysPath() ? { apiKeys: [], namedKeys: readNamedKeys() } : readKeyFile(path));
  }

  /** Call it at start-up too, even with no keys: only then is it known whether an empty key file leaves any. */
  setConfigured(keys: Keys): void {
    const next = new Map(this.written).set(CONFIG, keys);
    if (!hasKeys(joinKeys([this.given, ...next.values()]))) this.refuseToOpen();
    this.written = next;
  }

  private isInUse(path: string): boolean {
    return path !== namedKeysPath() || this.written.has(path) || existsSync(path);
  }

  private refuseToOpen(): void {
    const way = "which would leave the API open: put one in, or start the server without keys";
    const configured = this.written.get(CONFIG);
    const [file] = this.written.keys();
    if (configured && hasKeys(configured)) throw new UserError(`the config no longer has apiKeys, ${way}`);
    if (configured || !file) return;
    if (file !== namedKeysPath()) throw new UserError(`${file} holds no key, ${way}`);
    throw new UserError(`every key is revoked: run engine keys add NAME, or delete ${file} to serve without keys`);
  }
}

export function joinKeys(sources: Partial<Keys>[]): Required<Keys> {
  return {
    apiKeys: sources.flatMap(({ apiKeys = [] }) => apiKeys),
    adminKeys: sources.flatMap(({ adminKeys = [] }) => adminKeys),
    namedKeys: sources.flatMap(({ namedKeys = [] }) => namedKeys),
  };
}

/** A line is a key, then `admin` for an administrator's, then a comment. A `#` inside a word belongs to the key. */
function readKeyFile(path: string): Keys {
  const lines = readUserText(path)
    .split("\n")
    .flatMap((line) => line.replace(/(^|\s)#.*/s, "").trim() || []);
  return {
    apiKeys: lines.filter((line) => !ADMIN_MARK.test(line)),
    adminKeys: lines.filter((line) => ADMIN_MARK.test(line)).map((line) => line.replace(ADMIN_MARK, "")),
  };
}
