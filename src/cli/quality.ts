import { UsageError } from "../common/support/errors.ts";
import { readUserText } from "../common/support/user-text.ts";
import { COMPUTE } from "./devices/flags.ts";
import { findModel, onlySource } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { DEVICE, MEMORY, MODEL_SOURCE } from "./flags/model-flags.ts";
import * as read from "./flags/readers.ts";

const CHUNK_TOKENS = 512;

const OPTIONS = {
  base: flag("--base", read.text("PATH"), "The model to compare with, such as the F16 file"),
  text: flag("--text -f", read.path(), "A text for both to read"),
  chunkTokens: flag("-c --ctx-size", read.integer(4), `Tokens in a chunk of the text (default: ${CHUNK_TOKENS})`),
  chunks: flag("--chunks", read.integer(1), "Stop after this many chunks"),
  baseDevice: flag("--base-device", read.text("DEVICE"), "Where the base runs (default: as --device)"),
  JSON_OUTPUT,
};

const { device, rpc, kernels, watchdog } = DEVICE;
const { flashAttention, cacheTypeK, cacheTypeV, mmap } = MEMORY;

export const quality = flagCommand({
  name: "quality",
  summary: "Measure how far a model is from its unquantized base",
  usage: "-m MODEL --base MODEL --text FILE [flags]",
  flags: {
    Model: MODEL_SOURCE,
    Options: OPTIONS,
    Devices: { device, ...COMPUTE, rpc, kernels, watchdog, flashAttention, mmap },
    "KV cache of -m (the base's is f16)": { cacheTypeK, cacheTypeV },
  },
  async run(flags) {
    const [basePath, textPath] = [flags.get(OPTIONS.base), flags.get(OPTIONS.text)];
    if (!basePath || !textPath) throw new UsageError("give both --base MODEL and --text FILE");
    const text = readUserText(textPath);
    const { settings: model } = await findModel(onlySource(flags), flags);
    const { settings: base } = await findModel({ path: basePath }, flags);
    const baseDevice = flags.get(OPTIONS.baseDevice) ?? base.device;

    const { describeVerdict, judge } = await import("../tools/quality/judge.ts");
    const verdict = await judge({
      model,
      // The base runs on this machine, because a node holds only one model at a time.
      base: { ...base, rpc: [], cacheTypeK: "f16", cacheTypeV: "f16", device: baseDevice },
      text,
      chunkTokens: flags.get(OPTIONS.chunkTokens) ?? CHUNK_TOKENS,
      maxChunks: flags.get(OPTIONS.chunks),
    });
    printResult(flags, verdict, describeVerdict(verdict));
  },
});
