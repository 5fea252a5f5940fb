import { join } from "node:path";
import { fileOf } from "../../common/system/libraries.ts";
import { BridgeLibrary, cString } from "../library.ts";
import type { Runtime } from "../manifest.ts";
import { QUANTIZE_SIGNATURES } from "./signatures.ts";

export interface QuantizerOptions {
  output: string;
  imatrix?: string;
  threads: number;
}

/** Writes one model file. Its calls block, and the file is removed if the process is stopped meanwhile. */
export class Quantizer {
  private readonly library: BridgeLibrary<typeof QUANTIZE_SIGNATURES>;

  constructor(
    private readonly runtime: Runtime,
    private readonly options: QuantizerOptions,
  ) {
    this.library = new BridgeLibrary(runtime.folder, "quantize", QUANTIZE_SIGNATURES);
    this.library.call.engine_discard_when_stopped(cString(options.output));
  }

  /** Writes llama.cpp's mix of tensor types for a `llama_ftype`. */
  writeMix(source: string, fileType: number): void {
    const { output, imatrix = "", threads } = this.options;
    this.library.bytes(
      this.library.call.engine_quantize(cString(source), cString(output), fileType, cString(imatrix), threads),
    );
  }

  /** Writes a stamped file with a ggml type for each tensor of `shards`, rotating those that become Q4_0. */
  writeRotated(shards: string[], types: number[]): void {
    const { output, imatrix = "", threads } = this.options;
    // The backend is used only to check the graph, so the variant that every CPU can load will do.
    const cpu = join(this.runtime.folder, fileOf("libggml-cpu-x64.so"));
    this.library.bytes(
      this.library.call.engine_quantize_rotated(
        Buffer.concat([...shards, ""].map(cString)),
        cString(output),
        Int32Array.from(types),
        cString(imatrix),
        threads,
        cString(cpu),
      ),
    );
  }
}
