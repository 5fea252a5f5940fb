import { readFromDisk, readMemory } from "../../common/system/direct-read.ts";
import { expertTensors } from "../../models/experts.ts";
import type { Gguf } from "../../models/gguf/read.ts";

/** A step of a reply seldom misses more than an expert or two of a layer, each of which is two or three reads. */
const READS_AT_ONCE = 4;

const MILLISECONDS = 300;

/** The bytes a second at which a mixture's experts can be read in a random order. */
export async function measureExpertReads(gguf: Gguf): Promise<number> {
  const matrices = expertTensors(gguf)
    .filter(({ name }) => name.endsWith(".weight"))
    .map(({ file, offset, bytes, shape: [, , experts = 1] }) => ({ file, offset, experts, size: bytes / experts }));
  const largest = Math.max(...matrices.map(({ size }) => size));
  const start = performance.now();
  async function keepReading(): Promise<number> {
    const memory = readMemory(largest);
    let bytes = 0;
    do {
      const matrix = matrices[below(matrices.length)];
      if (!matrix) break;
      const { file, offset, experts, size } = matrix;
      bytes += await readFromDisk(file, offset + below(experts) * size, size, memory);
    } while (performance.now() - start < MILLISECONDS);
    return bytes;
  }
  const counts = await Promise.all(Array.from({ length: READS_AT_ONCE }, keepReading));
  return counts.reduce((sum, bytes) => sum + bytes) / ((performance.now() - start) / 1000);
}

function below(limit: number): number {
  return Math.floor(Math.random() * limit);
}
