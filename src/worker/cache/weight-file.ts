import { readFileSync } from "node:fs";
import { open, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { writeAtomically } from "../../common/support/atomic.ts";
import { attempt } from "../../common/support/attempt.ts";
import { stampOf } from "../../common/support/file-stamp.ts";
import { contentKey } from "../../common/support/hash.ts";
import { MiB } from "../../common/support/units.ts";

const FORMAT = 1;

/** A piece is hashed between two steps, so it has to be quick. */
const PIECE_BYTES = 4 * MiB;

/**
 * A file of weights as it was when this object was made, which must be before the file is loaded. All of it is hashed,
 * since a sample would miss a fine-tune of a few rows, and the digest is remembered until the file is touched.
 */
export class WeightFile {
  /** How much `digest` has to read. */
  readonly unreadBytes: number;
  private readonly stamp: string;
  private readonly record: string;
  private readonly remembered?: string;

  constructor(
    readonly path: string,
    records: string,
  ) {
    this.stamp = stampOf(path);
    this.record = join(records, `${contentKey(path)}.json`);
    this.remembered = this.recall();
    this.unreadBytes = this.remembered ? 0 : Bun.file(path).size;
  }

  async digest(): Promise<string> {
    if (this.remembered) return this.remembered;
    const digest = await digestOf(this.path);
    this.requireUnchanged();
    const text = JSON.stringify({ format: FORMAT, stamp: this.stamp, digest });
    // Without the record, the next start reads the file again.
    await writeAtomically(this.record, (temporary) => writeFile(temporary, text)).catch(() => {});
    return digest;
  }

  /**
   * Memory-mapped weights change when their file does, so state that is computed after a write no longer matches the
   * digest.
   */
  requireUnchanged(): void {
    if (stampOf(this.path) !== this.stamp) throw new Error(`${this.path} has changed since it was loaded`);
  }

  private recall(): string | undefined {
    const { format, stamp, digest } = attempt(() => JSON.parse(readFileSync(this.record, "utf8"))) ?? {};
    return format === FORMAT && stamp === this.stamp && typeof digest === "string" ? digest : undefined;
  }
}

async function digestOf(path: string): Promise<string> {
  await using file = await open(path);
  const piece = Buffer.allocUnsafeSlow(PIECE_BYTES);
  const hashes: bigint[] = [];
  for (;;) {
    const { bytesRead } = await file.read(piece, 0, PIECE_BYTES);
    if (bytesRead === 0) return contentKey(BigUint64Array.from(hashes));
    hashes.push(Bun.hash.xxHash3(piece.subarray(0, bytesRead)));
  }
}
