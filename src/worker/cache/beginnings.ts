import { setTimeout as sleep } from "node:timers/promises";
import { type Static, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { attempt } from "../../common/support/attempt.ts";
import type { DiskTier } from "./disk.ts";
import type { RamTier } from "./ram.ts";

/** The list is stored as a block, so it is checked, erased and swept as they are. A new layout takes a new name. */
const LIST_NAME = "0-beginnings-v1";

const List = Type.Array(Type.Object({ uses: Type.Number(), names: Type.Array(Type.String()) }));

const MOST_LISTED = 8;

/** Each use of one beginning leaves this much of every count, so that yesterday's favourite can be overtaken. */
const FADING = 0.95;

/** The rest of the RAM tier is left for the conversations that are about to start. */
const RAM_FRACTION = 0.75;

const BUSY_POLL_MS = 100;

/** Counts how often conversations begin with the same saved blocks, so that a new worker can read those ahead of time. */
export class Beginnings {
  /** The most used first. It is read when it is first needed, after the disk tier has opened. */
  private list?: Static<typeof List>;
  private preloads = true;

  constructor(
    private readonly ram: RamTier,
    private readonly disk: DiskTier,
  ) {}

  /** Counts one use of the beginning whose blocks have these names, whether or not they have been saved yet. */
  count(names: string[]): void {
    if (!this.disk.isOpen) return;
    const same = (entry: { names: string[] }) => entry.names.at(-1) === names.at(-1);
    const faded = this.read().map((entry) => ({ ...entry, uses: FADING * entry.uses }));
    const counted = { names, uses: 1 + (faded.find(same)?.uses ?? 0) };
    const others = faded.filter((entry) => !same(entry)).slice(0, MOST_LISTED - 1);
    this.list = [counted, ...others].sort((a, b) => b.uses - a.uses);
    this.disk.write(LIST_NAME, Buffer.from(JSON.stringify(this.list)), Date.now());
  }

  /** Copies the most used beginnings from disk to RAM. It reads only while the worker `isIdle`. */
  async preload(isIdle: () => boolean): Promise<void> {
    const { ram, disk } = this;
    await disk.settled();
    let room = RAM_FRACTION * ram.capacity;
    for (const name of new Set(room > 0 ? this.read().flatMap(({ names }) => names) : [])) {
      while (!isIdle()) await sleep(BUSY_POLL_MS, undefined, { ref: false });
      const state = ram.has(name) ? undefined : await disk.readInBackground(name);
      room -= state?.length ?? 0;
      if (room < 0 || !this.preloads) return;
      // Blocks that no request has used yet are the first to leave RAM.
      if (state) ram.write(name, state, 0);
    }
  }

  /** Ends the preloading, and has the list read anew, since it may have been deleted. */
  forget(): void {
    this.preloads = false;
    this.list = undefined;
  }

  private read(): Static<typeof List> {
    if (this.list) return this.list;
    const stored: unknown = attempt(() => JSON.parse(new TextDecoder().decode(this.disk.read(LIST_NAME))));
    this.list = Value.Check(List, stored) ? stored : [];
    return this.list;
  }
}
