import { statSync } from "node:fs";
import { UserError } from "../../common/support/errors.ts";
import { readUserText } from "../../common/support/user-text.ts";
import { hasKeys, type Keys } from "../../server/api/settings.ts";
import type { Flags } from "../flags/flag.ts";
import { SERVER } from "../flags/server-flags.ts";

const ADMIN_MARK = /\s+admin$/i;

/** Stands for the config files among the paths of the key files. */
const CONFIG = "";

/** The API keys of the flags, of each key file and of the config, in that order. */
export class KeySources {
  /** The key files that can be read again, which a pipe cannot. */
  readonly files: string[];
  private readonly given: Keys;
  private written = new Map<string, Keys>();

  constructor(flags: Flags) {
    this.given = { apiKeys: flags.all(SERVER.apiKeys).flat(), adminKeys: flags.all(SERVER.adminKeys).flat() };
    for (const path of flags.all(SERVER.apiKeyFiles)) this.written.set(path, readKeyFile(path));
    this.files = [...this.written.keys()].filter((path) => statSync(path).isFile());
  }

  get all(): Keys {
    return joinKeys([this.given, ...this.written.values()]);
  }

  /** Revokes the keys that have left the file, even if they are the last. */
  readAgain(path: string): void {
    this.written.set(path, readKeyFile(path));
  }

  /** Call it at start-up too, even with no keys: only then is it known whether an empty key file leaves any. */
  setConfigured(keys: Keys): void {
    const next = new Map(this.written).set(CONFIG, keys);
    if (!hasKeys(joinKeys([this.given, ...next.values()]))) this.refuseToOpen();
    this.written = next;
  }

  private refuseToOpen(): void {
    const way = "which would leave the API open: put one in, or start the server without keys";
    const configured = this.written.get(CONFIG);
    const [file] = this.written.keys();
    if (configured && hasKeys(configured)) throw new UserError(`the config no longer has apiKeys, ${way}`);
    if (!configured && file) throw new UserError(`${file} holds no key, ${way}`);
  }
}

export function joinKeys(sources: Partial<Keys>[]): Required<Keys> {
  return {
    apiKeys: sources.flatMap(({ apiKeys = [] }) => apiKeys),
    adminKeys: sources.flatMap(({ adminKeys = [] }) => adminKeys),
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
