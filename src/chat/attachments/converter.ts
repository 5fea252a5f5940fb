import PQueue from "p-queue";
import { ChildLost } from "../../ipc/calls.ts";
import { Child } from "../../ipc/child.ts";
import type { ConvertCalls } from "../../protocol/convert.ts";
import { messageOf } from "../../support/errors.ts";
import { contentKey } from "../../support/hash.ts";
import { selfCommand } from "../../support/self.ts";
import { GiB, MiB } from "../../support/units.ts";
import type { Convertible } from "../types.ts";

/** A small file can expand without bound, or keep a parser busy for ever. */
const CHILD = { seconds: 30, memoryBytes: 2 * GiB, outputBytes: 128 * MiB };

/** A conversation sends its files again at every turn, so the latest results are kept. */
const REMEMBERED = { files: 1024, bytes: 256 * MiB };

/** A PDF's text in UTF-8 or an image file, or else why there is none. */
export type Conversion = { bytes: Uint8Array } | { failure: string };

/** Converts files one at a time, each in a process of its own, so that a bad one harms no other request. */
export class Converter {
  private readonly results = new Map<string, Conversion>();
  private rememberedBytes = 0;
  private readonly queue = new PQueue({ concurrency: 1 });

  constructor(private readonly limits = CHILD) {}

  async convert(file: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const key = contentKey(file.bytes);
    const known = this.results.get(key);
    if (known) return this.remember(key, known);
    return this.queue.add(async () => this.remember(key, this.results.get(key) ?? (await this.run(file))));
  }

  private async run({ format, bytes: file }: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const { seconds, memoryBytes, outputBytes } = this.limits;
    await using child = new Child(selfCommand("__convert"), {
      logs: false,
      limits: { memoryBytes, seconds: 4 * seconds },
    });
    const timer = setTimeout(() => child.kill(), 1000 * seconds);
    try {
      const bytes = await child.connect<ConvertCalls>().call("convert", { format, file, mostBytes: outputBytes });
      if (bytes) return { bytes };
    } catch (error) {
      if (!(error instanceof ChildLost)) return { failure: messageOf(error).slice(0, 200) };
    } finally {
      clearTimeout(timer);
    }
    return { failure: `reading it takes over ${seconds} s, or too much memory` };
  }

  private remember(key: string, result: Conversion): Conversion {
    if (!this.results.delete(key)) this.rememberedBytes += sizeOf(result);
    this.results.set(key, result);
    for (const [oldest, dropped] of this.results) {
      if (this.results.size <= REMEMBERED.files && this.rememberedBytes <= REMEMBERED.bytes) break;
      this.results.delete(oldest);
      this.rememberedBytes -= sizeOf(dropped);
    }
    return result;
  }
}

function sizeOf(result: Conversion): number {
  return "bytes" in result ? result.bytes.length : 0;
}
