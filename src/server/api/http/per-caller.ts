import type { Caller } from "./keys.ts";

/** One value for each API key, which is made at its first use and dropped when the key is revoked. */
export class PerCaller<Value> {
  private readonly values = new WeakMap<Caller, Value>();

  constructor(private readonly create: () => Value) {}

  /** A request without a key gets a value that is not kept. */
  of(caller: Caller | undefined): Value {
    return caller ? this.values.getOrInsertComputed(caller, this.create) : this.create();
  }
}
