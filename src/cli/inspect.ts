import { mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { userPath } from "../common/support/paths.ts";
import { applyHubFlags, findModel, onlySource } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printResult } from "./flags/command.ts";
import { DEVICE, MEMORY, MODEL_SOURCE, SOURCE } from "./flags/model-flags.ts";

const { embed, rerank } = SOURCE;
const { gpuLayers, cpuMoe, cpuMoeLayers } = DEVICE;
const { contextSize, parallel, microBatchSize, flashAttention, cacheTypeK, cacheTypeV, expertCache } = MEMORY;

export const inspect = flagCommand({
  name: "inspect",
  summary: "Show what a model file is and where it can run, or which of a repository's files fit",
  usage: "MODEL [flags]",
  flags: {
    Model: MODEL_SOURCE,
    Options: { JSON_OUTPUT },
    "For the memory estimate": {
      ...{ contextSize, parallel, microBatchSize, flashAttention, cacheTypeK, cacheTypeV },
      ...{ gpuLayers, cpuMoe, cpuMoeLayers, expertCache, embed, rerank },
    },
  },
  async run(flags) {
    const source = onlySource(flags);
    const { inspectModel } = await import("./inspect/report.ts");
    const { describeInspection } = await import("./inspect/text.ts");
    await using outline = await mkdtempDisposable(join(tmpdir(), "engine-inspect-"));
    if ("repository" in source) {
      applyHubFlags(flags);
      const { describeListing, listModelsOf } = await import("./inspect/repository.ts");
      const listing = await listModelsOf(source.repository, flags, outline.path);
      if (listing) return printResult(flags, listing, describeListing(listing));
    }
    const { settings } = await findModel(source, flags, { outlineFolder: outline.path });
    const isOutline = settings.path.startsWith(outline.path);
    // A safetensors folder is inspected through a temporary GGUF header, whose path would mean nothing to the user.
    const folder = "path" in source && isOutline && userPath(source.path);
    const outlined = folder && { path: folder, files: [folder] };
    const report = { ...(await inspectModel(settings, isOutline)), ...outlined };
    printResult(flags, report, describeInspection(report));
  },
});
