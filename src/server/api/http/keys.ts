import { createHash, timingSafeEqual } from "node:crypto";
import type { NamedKey } from "../../keys/named-keys.ts";
import type { Keys } from "../settings.ts";
import { HttpError } from "./errors.ts";

/**
 * Whoever holds one key. It stays the same object for as long as the key is valid, so what a `WeakMap` keeps for it
 * goes when the key is revoked.
 */
export interface Caller {
  /** The hash of the key. A server without keys has none. */
  readonly digest?: string;
  admin: boolean;
  /** Set for a key of `engine keys`. */
  named?: NamedKey;
}

/** Tells from a request's key who sent it. */
export class KeyRing {
  /** Whether requests need no key. A server that has had keys stays closed when the last is revoked. */
  isOpen = true;
  private holders: { key: Buffer; caller: Caller }[] = [];
  /** A server without keys has one user, who may do everything. */
  private readonly onlyUser: Caller = { admin: true };

  constructor(keys: Keys) {
    this.set(keys);
  }

  get named(): NamedKey[] {
    return this.holders.flatMap(({ caller }) => caller.named ?? []);
  }

  set({ apiKeys, adminKeys = [], namedKeys = [] }: Keys): void {
    const admins = new Set(adminKeys.length > 0 ? adminKeys : apiKeys.slice(0, 1));
    const before = new Map(this.holders.map(({ caller }) => [caller.digest, caller]));
    const terms = new Map<string, Caller>();
    for (const text of [...adminKeys, ...apiKeys]) {
      terms.set(digestOf(text).toString("hex"), { admin: admins.has(text), named: undefined });
    }
    // A named key keeps its role and its limits even if it is also given as a plain key.
    for (const named of namedKeys) terms.set(named.sha256, { admin: named.role === "admin", named });
    this.holders = [...terms].map(([digest, own]) => ({
      key: Buffer.from(digest, "hex"),
      caller: Object.assign(before.get(digest) ?? { digest }, own),
    }));
    this.isOpen &&= this.holders.length === 0;
  }

  /** The sender of a request. It is undefined if the server has keys and the request has none of them. */
  identify(headers: Headers): Caller | undefined {
    if (this.isOpen) return this.onlyUser;
    // Digests have one length, so the comparison gives away neither a key's content nor its size.
    return offeredKeys(headers)
      .map(digestOf)
      .flatMap((given) => this.holders.filter(({ key }) => timingSafeEqual(key, given)))[0]?.caller;
  }
}

export function keyRefusal(headers: Headers): HttpError {
  const problem = offeredKeys(headers).length > 0 ? "the API key is wrong" : "an API key is required";
  return new HttpError(401, `${problem}: send it as "Authorization: Bearer KEY" or "x-api-key: KEY"`);
}

export function offeredKeys(headers: Headers): string[] {
  const offered = [headers.get("authorization")?.replace(/^bearer\s+/i, ""), headers.get("x-api-key")];
  return offered.flatMap((key) => key || []);
}

function digestOf(key: string): Buffer {
  return createHash("sha256").update(key).digest();
}
