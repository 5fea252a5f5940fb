import { readSync } from "node:fs";
import { UserError } from "../../support/errors.ts";
import { MiB } from "../../support/units.ts";
import { FIXED_TYPES, type GgufValue, type Scalar, type ScalarType, VALUE_TYPES } from "./metadata.ts";

/** Several times what any model has. In a file of many GiB, nothing else stops a damaged length from filling memory. */
const MOST_HEADER_BYTES = 192 * MiB;
const MOST_ITEMS = 2 ** 24;

/** The format's limit on a key. */
const MOST_NAME_BYTES = 65_535;

/** Walks a GGUF header, loading more of the file as it goes, since a header does not state its length. */
export class Cursor {
  position = 0;
  private loaded = Buffer.alloc(0);

  constructor(private readonly file: { path: string; descriptor: number; size: number }) {}

  /** Passes `length` bytes and returns where they start. */
  skip(length: number): number {
    const start = this.position;
    this.position += length;
    if (this.position > this.loaded.length) this.load();
    return start;
  }

  u32(): number {
    const at = this.skip(4);
    return this.loaded.readUInt32LE(at);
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
    const type = VALUE_TYPES[this.u32()];
    if (type === "array") return this.array();
    if (!type) throw this.damaged();
    return { type, value: this.scalar(type) };
  }

  damaged(): UserError {
    return new UserError(`${this.file.path} has a damaged GGUF header at byte ${this.position}: download it again`);
  }

  private string(length: number): string {
    const at = this.skip(length);
    return this.loaded.toString("utf8", at, this.position);
  }

  private scalar(type: ScalarType): Scalar {
    if (type === "string") return this.string(this.u64());
    const at = this.skip(FIXED_TYPES[type].bytes);
    return FIXED_TYPES[type].read(this.loaded, at);
  }

  // Decoding a vocabulary takes ten times as long as passing over it, and few readers want it.
  private array(): GgufValue {
    const of = VALUE_TYPES[this.u32()];
    if (!of || of === "array") throw this.damaged();
    const length = this.u64();
    if (length > MOST_ITEMS) throw this.damaged();
    const start = this.position;
    if (of === "string") for (let index = 0; index < length; index++) this.skip(this.u64());
    else this.skip(length * FIXED_TYPES[of].bytes);

    let items: Scalar[] | undefined;
    const decode = (): Scalar[] => {
      this.position = start;
      return Array.from({ length }, () => this.scalar(of));
    };
    return {
      type: "array",
      of,
      length,
      get value() {
        items ??= decode();
        return items;
      },
    };
  }

  private load(): void {
    const { path, descriptor, size } = this.file;
    if (this.position > size) throw new UserError(`${path} is truncated inside its header: download it again`);
    if (this.position > MOST_HEADER_BYTES) throw this.damaged();
    const grown = Buffer.allocUnsafe(Math.min(size, MOST_HEADER_BYTES, Math.max(4 * this.position, 2 * MiB)));
    const kept = this.loaded.copy(grown);
    readSync(descriptor, grown, kept, grown.length - kept, kept);
    this.loaded = grown;
  }
}
