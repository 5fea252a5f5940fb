import { readSync } from "node:fs";
import { UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { Incomplete } from "./identify.ts";
import { FIXED_TYPES, type GgufValue, type Scalar, type ScalarType, VALUE_TYPES } from "./metadata.ts";

/** These limits are several times what any model needs. They keep a damaged length field from filling the memory. */
const MOST_HEADER_BYTES = 192 * MiB;
const MOST_ITEMS = 2 ** 24;

/** The format's limit on a key. */
const MOST_NAME_BYTES = 65_535;

/** How much is read at a time. */
const WINDOW_BYTES = 2 ** 17;

/** Walks a GGUF header through a small window, since a header does not state its length and is mostly vocabulary. */
export class Cursor {
  position = 0;
  private window: Buffer = Buffer.alloc(0);
  /** Where in the file the window begins and ends. */
  private start = 0;
  private end = 0;

  constructor(private readonly file: { path: string; descriptor: number; size: number }) {}

  /** Skips `length` bytes without reading them. */
  skip(length: number): void {
    this.position += length;
    if (this.position > this.file.size) throw this.truncated();
    if (this.position > MOST_HEADER_BYTES) throw this.damaged();
  }

  u32(): number {
    const at = this.take(4);
    return this.window.readUInt32LE(at);
  }

  u64(): number {
    return this.u32() + this.u32() * 2 ** 32;
  }

  /** A key, or a tensor's name. */
  name(): string {
    const length = this.u64();
    if (length > MOST_NAME_BYTES) throw this.damaged();
    return this.string(length);
  }

  value(): GgufValue {
    const type = this.type();
    return type === "array" ? this.array() : { type, value: this.scalar(type) };
  }

  /** Like `value`, but it skips an array without loading it. */
  scalarValue(): GgufValue | undefined {
    const type = this.type();
    if (type !== "array") return { type, value: this.scalar(type) };
    this.skipArray();
    return undefined;
  }

  damaged(): UserError {
    return new UserError(`${this.file.path} has a damaged GGUF header at byte ${this.position}: download it again`);
  }

  private truncated(): UserError {
    return new Incomplete(`${this.file.path} is truncated inside its header: download it again`);
  }

  private type(): (typeof VALUE_TYPES)[number] {
    const type = VALUE_TYPES[this.u32()];
    if (!type) throw this.damaged();
    return type;
  }

  private string(length: number): string {
    const at = this.take(length);
    return this.window.toString("utf8", at, at + length);
  }

  private scalar(type: ScalarType): Scalar {
    if (type === "string") return this.string(this.u64());
    const at = this.take(FIXED_TYPES[type].bytes);
    return FIXED_TYPES[type].read(this.window, at);
  }

  private skipArray(): { of: ScalarType; length: number; start: number } {
    const of = this.type();
    if (of === "array") throw this.damaged();
    const length = this.u64();
    if (length > MOST_ITEMS) throw this.damaged();
    const start = this.position;
    if (of === "string") for (let index = 0; index < length; index++) this.skip(this.u64());
    else this.skip(length * FIXED_TYPES[of].bytes);
    return { of, length, start };
  }

  // An array is decoded on first use, since few callers need the vocabulary and skipping it is ten times faster.
  private array(): GgufValue {
    const { of, length, start } = this.skipArray();
    // The file is closed before the array is decoded, so the array's bytes are loaded now into a cursor of its own.
    const own = new Cursor({ ...this.file, size: this.position });
    own.load(start, this.position);
    own.position = start;
    let items: Scalar[] | undefined;
    return {
      type: "array",
      of,
      length,
      get value() {
        items ??= Array.from({ length }, () => own.scalar(of));
        return items;
      },
    };
  }

  /** Loads the next `length` bytes, moves past them, and returns their offset in the window. */
  private take(length: number): number {
    const from = this.position;
    this.skip(length);
    if (this.position > this.end) this.load(from, Math.min(this.file.size, from + Math.max(length, WINDOW_BYTES)));
    return from - this.start;
  }

  private load(start: number, end: number): void {
    if (this.window.length < end - start) this.window = Buffer.allocUnsafe(end - start);
    if (readSync(this.file.descriptor, this.window, 0, end - start, start) < end - start) throw this.truncated();
    [this.start, this.end] = [start, end];
  }
}
