import { availableParallelism } from "node:os";
import { answerParent } from "../common/ipc/parent.ts";
import { UserError } from "../common/support/errors.ts";
import { streamPath } from "../common/system/files.ts";
import { type Gguf, readGguf } from "../models/gguf/read.ts";
import { TENSOR_TYPES } from "../models/gguf/tensor-types.ts";
import { hadamardRecipe } from "../models/hadamard/recipe.ts";
import { isHadamardRotated, rotatedTensors } from "../models/hadamard/stamp.ts";
import type { QuantizeCalls, QuantizeJob } from "../models/quantize/index.ts";
import { FILE_TYPES } from "../models/quantize/types.ts";
import { embeddedRuntime } from "../runtime/embedded.ts";
import { Quantizer } from "../runtime/quantize/quantizer.ts";

/** The child process's side of `quantizeModel`. */
export function runQuantizeChild(): Promise<void> {
  return answerParent<QuantizeCalls>({ quantize });
}

async function quantize(job: QuantizeJob): Promise<void> {
  const { output, imatrix, threads = availableParallelism() } = job;
  const source = await readGguf(job.source);
  if (isHadamardRotated(source)) throw new UserError("it is Hadamard-rotated: start from the unrotated model");
  const quantizer = new Quantizer(await embeddedRuntime(), { output: streamPath(output), imatrix, threads });
  if (job.hadamard) await writeRotated(quantizer, source, output);
  else quantizer.writeMix(source.files[0], FILE_TYPES[job.type]);
}

async function writeRotated(quantizer: Quantizer, source: Gguf, output: string): Promise<void> {
  const types = hadamardRecipe(source);
  const typeIds = types.map((type) => TENSOR_TYPES[type].id);
  quantizer.writeRotated(source.files, typeIds);

  // Readers rotate by type alone, so one Q4_0 tensor too many or too few would silently give garbage.
  const written = await readGguf(output);
  const meant = source.tensors.filter((_, index) => types[index] === "Q4_0").map(({ name }) => name);
  const found = rotatedTensors(written).map(({ name }) => name);
  if (!isHadamardRotated(written) || !Bun.deepEquals(found, meant)) {
    throw new UserError("the Q4_0 tensors that were written are not exactly the rotated ones: please report this");
  }
}
