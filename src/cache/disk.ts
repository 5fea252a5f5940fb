import { readFileSync } from "node:fs";
import { mkdir, readdir, rm, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import PQueue from "p-queue";
import { writeAtomically } from "../support/atomic.ts";
import { messageOf } from "../support/errors.ts";
import { headerFor, stateIn } from "./block-file.ts";
import { ABOUT_FILE, BLOCK_SUFFIX, sweep } from "./folder.ts";
import type { Tier } from "./tier.ts";

/** A sweep reads the whole cache, so it leaves this share of the limit free for the writes until the next. */
const SWEEP_SLACK = 0.05;

/** After a failed write the disk is left alone for this long. It may only be full for now. */
const REST_MS = 300_000;

export interface DiskOptions {
  root: string;
  /** Until it is known, reads miss and writes wait. */
  namespace: Promise<string>;
  /** Throws if new state no longer belongs in the namespace. */
  requireCurrent(): void;
  /** For the blocks of all namespaces together. */
  limit: number;
  about: object;
  onFailure(message: string): void;
}

/** One namespace of the disk cache. Writes happen in the background, and a failure costs only the cache. */
export class DiskTier implements Tier {
  private namespace = "";
  private readonly known = new Set<string>();
  private readonly unwritten = new Map<string, Uint8Array>();
  private readonly work = new PQueue({ concurrency: 1 });
  private roomUntilSweep = 0;
  private failedAt = -Infinity;

  constructor(private readonly options: DiskOptions) {
    this.queue(() => this.open());
  }

  get capacity(): number {
    return performance.now() - this.failedAt < REST_MS ? 0 : this.options.limit;
  }

  get unwrittenBytes(): number {
    return this.unwritten.values().reduce((sum, state) => sum + state.length, 0);
  }

  names(): Iterable<string> {
    return this.known;
  }

  has(name: string): boolean {
    return this.known.has(name);
  }

  read(name: string): Uint8Array | undefined {
    if (!this.known.has(name)) return undefined;
    const state = this.unwritten.get(name) ?? this.readFile(name);
    if (!state) this.delete(name);
    return state;
  }

  write(name: string, state: Uint8Array, usedAt: number): void {
    if (state.length > this.capacity) return;
    this.known.add(name);
    this.unwritten.set(name, state);
    this.queue(async () => {
      try {
        await this.writeFile(name, state);
        await this.setTime(name, usedAt);
      } catch (error) {
        if (this.capacity > 0) this.options.onFailure(`prompts are not being saved to disk: ${messageOf(error)}`);
        this.failedAt = performance.now();
        this.known.delete(name);
      }
      this.unwritten.delete(name);
    });
  }

  touch(name: string, usedAt: number): void {
    if (this.known.has(name)) this.queue(() => this.setTime(name, usedAt));
  }

  delete(name: string): void {
    if (this.known.delete(name)) this.queue(() => rm(this.pathOf(name), { force: true }));
  }

  /** Waits for the namespace to open, and for the writes and deletions so far. */
  async settled(): Promise<void> {
    await this.work.add(() => {});
  }

  private get folder(): string {
    return join(this.options.root, this.namespace);
  }

  private async open(): Promise<void> {
    this.namespace = await this.options.namespace;
    for (const file of await readdir(this.folder).catch(() => [])) {
      if (file.endsWith(BLOCK_SUFFIX)) this.known.add(file.slice(0, -BLOCK_SUFFIX.length));
    }
  }

  /** This is also how a block is found to be gone: another instance has swept, or the user has cleared the cache. */
  private async setTime(name: string, usedAt: number): Promise<void> {
    await utimes(this.pathOf(name), new Date(usedAt), new Date(usedAt)).catch(({ code }) => {
      if (code === "ENOENT") this.known.delete(name);
    });
  }

  private readFile(name: string): Uint8Array | undefined {
    try {
      return stateIn(name, readFileSync(this.pathOf(name)));
    } catch {
      return undefined;
    }
  }

  private async writeFile(name: string, state: Uint8Array): Promise<void> {
    const { root, limit, about } = this.options;
    // Not `this.namespace`: if the weights could not be read, this throws and the user is told.
    const namespace = await this.options.namespace;
    this.options.requireCurrent();
    // The state of a prompt gives the prompt away.
    const created = await mkdir(this.folder, { recursive: true, mode: 0o700 });
    const write = (path: string, parts: Uint8Array[]) =>
      // Given several parts, Bun's writeFile writes stray bytes when one of them is large.
      writeAtomically(path, (temporary) => writeFile(temporary, Buffer.concat(parts), { mode: 0o600 }));
    const header = headerFor(name, state);
    const bytes = header.length + state.length;
    if (created || bytes > this.roomUntilSweep) {
      this.roomUntilSweep = Math.max(SWEEP_SLACK * limit, bytes);
      for (const file of await sweep(root, limit - this.roomUntilSweep)) {
        if (file.namespace === namespace) this.known.delete(file.name.slice(0, -BLOCK_SUFFIX.length));
      }
      await write(join(this.folder, ABOUT_FILE), [Buffer.from(JSON.stringify(about))]);
    }
    this.roomUntilSweep -= bytes;
    await write(this.pathOf(name), [header, state]);
  }

  private queue(task: () => Promise<unknown>): void {
    this.work.add(task).catch(() => {});
  }

  private pathOf(name: string): string {
    return join(this.folder, name + BLOCK_SUFFIX);
  }
}
