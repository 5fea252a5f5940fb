import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { open, readdir, readFile, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import { writeAtomically } from "../../common/support/atomic.ts";
import { attempt } from "../../common/support/attempt.ts";
import { messageOf } from "../../common/support/errors.ts";
import { GiB } from "../../common/support/units.ts";
import { makePrivateFolder, replace } from "../../common/system/files.ts";
import { HEADER_BYTES, headerFor, stateIn } from "./block-file.ts";
import { ABOUT_FILE, type About, BLOCK_SUFFIX, eraseModel, sweep } from "./folder.ts";
import type { Tier } from "./tier.ts";

/** A sweep reads the whole cache, so it frees this fraction of the limit, to last until the next sweep. */
const SWEEP_SLACK = 0.05;

/** After a failed write the disk is left alone for this long. It may only be full for now. */
const REST_MS = 300_000;

/** A disk that is this far behind is given no more blocks. */
const MOST_UNWRITTEN = GiB;

interface DiskOptions {
  root: string;
  /** The name of the model's folder. Until it is known, reads miss and writes wait. */
  namespace: Promise<string>;
  /** If this file exists, the namespace is to be emptied. Its path is known before the weights are hashed. */
  erasureMark?: string;
  /** Throws if new state no longer belongs in the namespace. */
  requireCurrent(): void;
  /** For the blocks of all namespaces together. */
  limit: number;
  about: About;
  onFailure(message: string): void;
}

/**
 * One namespace of the disk cache. Writes happen in the background, and a failure costs only the cache. Under load
 * each `await` takes a whole step, so files are handled many at a time.
 */
export class DiskTier implements Tier {
  private namespace = "";
  private readonly known = new Set<string>();
  private readonly unwritten = new Map<string, { state: Uint8Array; usedAt: number }>();
  /** Times of use that have yet to be written, as the modification times of the blocks' files. */
  private readonly touched = new Map<string, number>();
  /** Blocks that are being read ahead, with their state once it has come. */
  private ahead = new Map<string, { done: boolean; state?: Uint8Array }>();
  private readonly work = new PQueue({ concurrency: 1 });
  private roomUntilSweep = 0;
  private failedAt = -Infinity;
  private erasesOnOpening = false;

  constructor(private readonly options: DiskOptions) {
    this.queue(() => this.open());
  }

  get capacity(): number {
    return performance.now() - this.failedAt < REST_MS ? 0 : this.options.limit;
  }

  get unwrittenBytes(): number {
    return this.unwritten.values().reduce((sum, { state }) => sum + state.length, 0);
  }

  /** False until the namespace is known, which takes a while for new weights. */
  get isOpen(): boolean {
    return this.namespace !== "";
  }

  names(): Iterable<string> {
    return this.known;
  }

  has(name: string): boolean {
    return this.known.has(name);
  }

  read(name: string): Uint8Array | undefined {
    if (!this.known.has(name)) return undefined;
    const state = this.unwritten.get(name)?.state ?? this.ahead.get(name)?.state ?? this.readFile(name);
    this.ahead.delete(name);
    if (!state) this.delete(name);
    return state;
  }

  /** Like `read`, but it leaves the thread free meanwhile, and a damaged block is left for `read` to delete. */
  async readInBackground(name: string): Promise<Uint8Array | undefined> {
    const file = this.known.has(name) ? await readFile(this.pathOf(name)).catch(() => undefined) : undefined;
    return file && stateIn(name, file);
  }

  /** Whether `read` would return at once. */
  isAtHand(name: string): boolean {
    return !this.known.has(name) || this.unwritten.has(name) || this.ahead.get(name)?.done === true;
  }

  /** Reads blocks in the background, in place of those that it was asked for before. */
  readAhead(names: string[]): void {
    const earlier = this.ahead;
    this.ahead = new Map(names.map((name) => [name, earlier.get(name) ?? this.beginRead(name)]));
  }

  write(name: string, state: Uint8Array, usedAt: number): void {
    if (state.length > this.capacity || this.unwrittenBytes > MOST_UNWRITTEN) return;
    this.known.add(name);
    this.unwritten.set(name, { state, usedAt });
    this.queue(() => this.writeSome());
  }

  touch(name: string, usedAt: number): void {
    const unwritten = this.unwritten.get(name);
    if (unwritten) unwritten.usedAt = usedAt;
    else if (this.known.has(name) && this.touched.set(name, usedAt).size === 1) this.queue(() => this.setTimes());
  }

  delete(name: string): void {
    this.unwritten.delete(name);
    this.ahead.delete(name);
    // The block may be written again before the queue gets to this, and then its file must stay.
    if (this.known.delete(name)) this.queue(async () => this.known.has(name) || rm(this.pathOf(name), { force: true }));
  }

  /** Deletes every block of the model, including those that it saved under other settings. */
  async erase(): Promise<void> {
    const { root, about } = this.options;
    for (const name of [...this.known]) this.delete(name);
    if (this.isOpen) await this.settled();
    else this.eraseOnOpening();
    await eraseModel(root, about.model, this.namespace).catch((error) => {
      this.options.onFailure(`prompts could not be erased from disk: ${messageOf(error)}`);
    });
  }

  /** Waits for the namespace to open, and for the writes and deletions so far. */
  async settled(): Promise<void> {
    await this.work.add(() => {});
  }

  private get folder(): string {
    return join(this.options.root, this.namespace);
  }

  /**
   * Puts off the erasure until the namespace opens, in this process or the next. A copy of the model at another path
   * may have saved blocks there, which cannot be found until the weights are hashed. Nothing can read them before that
   * either.
   */
  private eraseOnOpening(): void {
    this.erasesOnOpening = true;
    const { erasureMark } = this.options;
    // A failure is ignored: a missing folder has nothing to erase, and in a read-only one nothing can be erased.
    if (erasureMark) attempt(() => writeFileSync(erasureMark, ""));
  }

  private async open(): Promise<void> {
    const { root, erasureMark } = this.options;
    const namespace = await this.options.namespace;
    const files = await readdir(join(root, namespace)).catch(() => []);
    const names = files.flatMap((file) => (file.endsWith(BLOCK_SUFFIX) ? file.slice(0, -BLOCK_SUFFIX.length) : []));
    // No await comes between here and the decision, so an erasure finds the tier either unopened or with all its names.
    this.namespace = namespace;
    if (this.erasesOnOpening || (erasureMark && existsSync(erasureMark))) {
      await Promise.all(names.map((name) => rm(this.pathOf(name), { force: true })));
      if (erasureMark) await rm(erasureMark, { force: true });
    } else for (const name of names) this.known.add(name);
  }

  /** Writes the times of use, and forgets blocks that another server's sweep or `engine cache clear` has deleted. */
  private async setTimes(): Promise<void> {
    const changes = [...this.touched].map(([name, usedAt]) =>
      utimes(this.pathOf(name), new Date(usedAt), new Date(usedAt)).catch(({ code }) => {
        if (code === "ENOENT" && !this.unwritten.has(name)) this.known.delete(name);
      }),
    );
    this.touched.clear();
    await Promise.all(changes);
  }

  private beginRead(name: string) {
    const read: { done: boolean; state?: Uint8Array } = { done: false };
    void this.readInBackground(name).then((state) => Object.assign(read, { done: true, state }));
    return read;
  }

  private readFile(name: string): Uint8Array | undefined {
    return attempt(() => stateIn(name, readFileSync(this.pathOf(name))));
  }

  /** Writes the first of the unwritten blocks, and as many more as one sweep makes room for. */
  private async writeSome(): Promise<void> {
    let bytes = 0;
    const batch = [...this.unwritten].filter(([, { state }], index) => {
      bytes += state.length;
      return index === 0 || bytes <= SWEEP_SLACK * this.options.limit;
    });
    if (batch.length === 0) return;
    const ready = this.makeRoom(batch.reduce((sum, [, { state }]) => sum + HEADER_BYTES + state.length, 0));
    const writes = batch.map(async ([name, block]) => {
      try {
        await ready;
        await this.writeFile(name, block);
      } catch (error) {
        if (this.capacity > 0) this.options.onFailure(`prompts are not being saved to disk: ${messageOf(error)}`);
        this.failedAt = performance.now();
        this.known.delete(name);
      }
      this.unwritten.delete(name);
    });
    await Promise.all(writes);
  }

  private async makeRoom(bytes: number): Promise<void> {
    const { root, limit, about } = this.options;
    // Unlike `this.namespace`, the promise throws if the weights could not be read, so that the user is told.
    const namespace = await this.options.namespace;
    this.options.requireCurrent();
    if (bytes > this.roomUntilSweep || !existsSync(this.folder)) {
      // The folder is private because a prompt can be worked out from its state.
      await makePrivateFolder(this.folder);
      this.roomUntilSweep = Math.max(SWEEP_SLACK * limit, bytes);
      for (const file of await sweep(root, limit - this.roomUntilSweep)) {
        if (file.namespace === namespace) this.known.delete(file.name.slice(0, -BLOCK_SUFFIX.length));
      }
      await writeAtomically(join(this.folder, ABOUT_FILE), (temporary) =>
        writeFile(temporary, JSON.stringify(about), { mode: 0o600 }),
      );
    }
    this.roomUntilSweep -= bytes;
  }

  /** Writes as `writeAtomically` does, but with half the awaits and without copying the state. */
  private async writeFile(name: string, block: { state: Uint8Array; usedAt: number }): Promise<void> {
    const { state } = block;
    const temporary = `${this.pathOf(name)}.${crypto.randomUUID().slice(0, 8)}.partial`;
    const file = await open(temporary, "w", 0o600);
    try {
      const { bytesWritten } = await file.writev([headerFor(name, state), state]);
      if (bytesWritten < HEADER_BYTES + state.length) throw new Error("no space left on the device");
      const usedAt = new Date(block.usedAt);
      await Promise.all([file.utimes(usedAt, usedAt), replace(temporary, this.pathOf(name))]);
    } catch (error) {
      await rm(temporary, { force: true });
      throw error;
    } finally {
      void file.close().catch(() => {});
    }
  }

  private queue(task: () => Promise<unknown>): void {
    this.work.add(task).catch(() => {});
  }

  private pathOf(name: string): string {
    return join(this.folder, name + BLOCK_SUFFIX);
  }
}
