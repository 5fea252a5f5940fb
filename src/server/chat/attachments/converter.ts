import { LRUCache } from "lru-cache";
import PQueue from "p-queue";
import { ChildLost } from "../../../common/ipc/calls.ts";
import { Child } from "../../../common/ipc/child.ts";
import { within } from "../../../common/ipc/restartable.ts";
import type { ConvertCalls } from "../../../common/protocol/convert.ts";
import { messageOf } from "../../../common/support/errors.ts";
import { contentKey } from "../../../common/support/hash.ts";
import { selfCommand } from "../../../common/support/self.ts";
import { GiB, MiB } from "../../../common/support/units.ts";
import type { Convertible } from "../types.ts";

/** The child is limited, because a small file can expand without bound or keep a parser busy for ever. */
const CHILD = { seconds: 30, memoryBytes: 2 * GiB, outputBytes: 128 * MiB };

/** A conversation sends its files again at every turn, so the latest results are kept. */
const REMEMBERED = { files: 1024, bytes: 256 * MiB };

/**
 * A file may run out of time or memory only because the machine was busy, so it is tried again. If that fails too, it
 * is refused for this long, since each attempt holds up all other files.
 */
const RETRY_AFTER_MS = 300_000;

/** The converted file, which is an image or a PDF's text in UTF-8, or the reason why it could not be converted. */
export type Conversion = { bytes: Uint8Array } | { failure: string };

interface Outcome {
  result: Conversion;
  /** When to convert the file again, by `Date.now()`. */
  expires: number;
}

/** Converts files one at a time, each in a process of its own, so that a bad one harms no other request. */
export class Converter {
  private readonly results = new LRUCache<string, Outcome>({
    max: REMEMBERED.files,
    maxSize: REMEMBERED.bytes,
    // The cache refuses a size of 0.
    sizeCalculation: ({ result }) => ("bytes" in result && result.bytes.length) || 1,
  });
  private readonly queue = new PQueue({ concurrency: 1 });

  constructor(private readonly limits = CHILD) {}

  async convert(file: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const key = contentKey(file.bytes);
    return this.recall(key) ?? this.queue.add(async () => this.recall(key) ?? this.attempt(key, file));
  }

  private recall(key: string): Conversion | undefined {
    const known = this.results.get(key);
    return known && Date.now() < known.expires ? known.result : undefined;
  }

  private async attempt(key: string, file: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const result = await this.run(file);
    const retryAt = this.results.has(key) ? Date.now() + RETRY_AFTER_MS : 0;
    const outcome = result ? { result, expires: Infinity } : { result: this.tooCostly, expires: retryAt };
    this.results.set(key, outcome);
    return outcome.result;
  }

  private get tooCostly(): Conversion {
    return { failure: `reading it takes over ${this.limits.seconds} s, or too much memory` };
  }

  /** Returns `undefined` if the child crashed or was killed before it answered. */
  private async run({ format, bytes: file }: Pick<Convertible, "format" | "bytes">): Promise<Conversion | undefined> {
    const { seconds, memoryBytes, outputBytes } = this.limits;
    await using child = new Child(selfCommand("__convert"), {
      logs: false,
      limits: { memoryBytes, seconds: Math.ceil(4 * seconds) },
    });
    try {
      const answer = child.connect<ConvertCalls>().call("convert", { format, file, mostBytes: outputBytes });
      const bytes = await within(child, { seconds }, answer);
      return bytes ? { bytes } : this.tooCostly;
    } catch (error) {
      return error instanceof ChildLost ? undefined : { failure: messageOf(error).slice(0, 200) };
    }
  }
}
