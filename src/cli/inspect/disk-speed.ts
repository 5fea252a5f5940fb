import { readFromDisk } from "../../common/system/direct-read.ts";
import { expertTensors } from "../../models/experts.ts";
import type { Gguf, GgufTensor } from "../../models/gguf/read.ts";

/** As many as the expert cache has. */
const READERS = 8;

const MILLISECONDS = 300;

/** The bytes a second at which a mixture's experts can be read in a random order. */
export async function measureExpertReads(gguf: Gguf): Promise<number> {
  const matrices = expertTensors(gguf).filter(({ name }) => name.endsWith(".weight"));
  const start = performance.now();
  let total = 0;
  async function keepReading() {
    do {
      const matrix = matrices[below(matrices.length)];
      const bytes = matrix ? await readAnExpert(matrix) : 0;
      total += bytes;
    } while (performance.now() - start < MILLISECONDS);
  }
  await Promise.all(Array.from({ length: READERS }, keepReading));
  return total / ((performance.now() - start) / 1000);
}

function readAnExpert({ file, offset, bytes, shape: [, , experts = 1] }: GgufTensor): Promise<number> {
  return readFromDisk(file, offset + (below(experts) * bytes) / experts, bytes / experts);
}

function below(limit: number): number {
  return Math.floor(Math.random() * limit);
}
