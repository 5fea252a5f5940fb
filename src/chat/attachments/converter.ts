import { contentKey } from "../../support/hash.ts";
import { selfCommand } from "../../support/self.ts";
import { GiB, MiB } from "../../support/units.ts";
import type { Convertible } from "../types.ts";
import { REFUSED } from "./child.ts";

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
  private lastInLine: Promise<unknown> = Promise.resolve();

  constructor(private readonly limits = CHILD) {}

  async convert(file: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const key = contentKey(file.bytes);
    const known = this.results.get(key);
    if (known) return this.remember(key, known);
    const turn = this.lastInLine.then(async () => this.remember(key, this.results.get(key) ?? (await this.run(file))));
    this.lastInLine = turn.catch(() => {});
    return turn;
  }

  private async run({ format, bytes: file }: Pick<Convertible, "format" | "bytes">): Promise<Conversion> {
    const { seconds, memoryBytes, outputBytes } = this.limits;
    // The limit on CPU time ends a child whose server was killed.
    const limited = `ulimit -c 0; ulimit -d ${memoryBytes / 1024}; ulimit -t ${4 * seconds}; exec "$@"`;
    const child = Bun.spawn(["/bin/sh", "-c", limited, "sh", ...selfCommand("__convert", format)], {
      stdin: file,
      stderr: "ignore",
      timeout: 1000 * seconds,
      maxBuffer: outputBytes,
      killSignal: "SIGKILL",
    });
    const [bytes, code] = await Promise.all([child.stdout.bytes(), child.exited]);
    if (code === 0) return { bytes };
    if (code === REFUSED) return { failure: new TextDecoder().decode(bytes.subarray(0, 200)) };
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
