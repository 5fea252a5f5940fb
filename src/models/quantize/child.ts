import { embeddedRuntime } from "../../runtime/embedded.ts";
import { NativeError } from "../../runtime/library.ts";
import { Quantizer } from "../../runtime/quantize/quantizer.ts";
import { UserError } from "../../support/errors.ts";
import type { QuantizeJob } from "./index.ts";
import { FILE_TYPES } from "./types.ts";

/** The child process's side of `quantizeModel`: writes `job.output` directly. */
export async function runQuantizeChild({ source, output, type, imatrix, threads = 0 }: QuantizeJob): Promise<void> {
  const quantizer = new Quantizer(await embeddedRuntime(), { output, imatrix, threads });
  try {
    quantizer.writeMix(source, FILE_TYPES[type]);
  } catch (error) {
    throw error instanceof NativeError ? new UserError(error.message) : error;
  }
}
