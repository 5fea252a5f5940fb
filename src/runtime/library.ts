import { dlopen, type FFIFunction, type Library, type Pointer } from "bun:ffi";
import { join } from "node:path";
import { inPlainWords } from "../common/support/cpp-errors.ts";
import { messageOf, UserError } from "../common/support/errors.ts";
import { fileOf, prepareLoad } from "../common/system/libraries.ts";

/** The signatures of `ffi/shared/reply.h`, which every part of the bridge has. */
export const SHARED_SIGNATURES = {
  engine_read_reply: { args: ["buffer"], returns: "void" },
  engine_die_with_parent: { args: [], returns: "void" },
} as const;

/** An exception that the bridge caught. The process is still sound. */
export class NativeError extends Error {}

/** One part of the bridge, `libengine-<part>.so`, and the reading of its replies. */
export class BridgeLibrary<Signatures extends Record<string, FFIFunction>> {
  readonly call: Library<Signatures>["symbols"];
  private readonly shared: Library<typeof SHARED_SIGNATURES>["symbols"];

  constructor(folder: string, part: string, signatures: Signatures) {
    const path = join(folder, fileOf(`libengine-${part}.so`));
    try {
      const name = prepareLoad(path);
      this.shared = dlopen(name, SHARED_SIGNATURES).symbols;
      this.call = dlopen(name, signatures).symbols;
    } catch (error) {
      throw new UserError(`cannot load ${path}: ${messageOf(error)}`);
    }
  }

  /** Has the kernel kill this process when its parent ends, even in the middle of a native call. */
  dieWithParent(): void {
    this.shared.engine_die_with_parent();
  }

  /** The reply of the call that returned `status`. Throws a `NativeError` if it failed. */
  bytes(status: number): Uint8Array<ArrayBuffer> {
    const reply = new Uint8Array(status < 0 ? -status - 1 : status);
    if (reply.length > 0) this.shared.engine_read_reply(reply);
    if (status < 0) throw new NativeError(inPlainWords(new TextDecoder().decode(reply)));
    return reply;
  }

  text(status: number): string {
    return Buffer.from(this.bytes(status).buffer).toString();
  }

  integers(status: number): Int32Array {
    return new Int32Array(this.bytes(status).buffer);
  }

  floats(status: number): Float32Array {
    return new Float32Array(this.bytes(status).buffer);
  }

  pointer(status: number): Pointer {
    return Number(new BigUint64Array(this.bytes(status).buffer)[0]) as Pointer;
  }
}

/** A `const char *` argument. */
export function cString(text: string): Uint8Array {
  return Buffer.from(`${text}\0`);
}
