import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { findModel } from "./flags/chosen-model.ts";
import { flagCommand } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { DEVICE, MEMORY, SOURCE } from "./flags/model-flags.ts";
import { USAGE } from "./flags/parse.ts";
import { toggle } from "./flags/readers.ts";

const OPTIONS = { json: flag("--json", toggle, "Print JSON") };

const { embed, rerank } = SOURCE;
const { gpuLayers, cpuMoe, cpuMoeLayers } = DEVICE;
const { contextSize, parallel, microBatchSize, flashAttention, cacheTypeK, cacheTypeV } = MEMORY;

export const inspect = flagCommand({
  name: "inspect",
  summary: "Show what a model file is, and where it can run",
  usage: "FILE [flags]",
  operands: true,
  flags: {
    Options: OPTIONS,
    "For the memory estimate": {
      ...{ contextSize, parallel, microBatchSize, flashAttention, cacheTypeK, cacheTypeV },
      ...{ gpuLayers, cpuMoe, cpuMoeLayers, embed, rerank },
    },
  },
  async run(flags) {
    const [path, ...more] = flags.operands;
    if (!path || more.length > 0) throw new UserError("name one model: engine inspect model.gguf", USAGE);
    const [{ inspectModel }, { describeInspection }] = await Promise.all([
      import("./inspect/report.ts"),
      import("./inspect/text.ts"),
    ]);
    const outlineFolder = await mkdtemp(join(tmpdir(), "engine-inspect-"));
    try {
      const { settings } = await findModel({ path }, flags, { takesRepository: false, outlineFolder });
      const outlined = settings.path.startsWith(outlineFolder) && { path: userPath(path), files: [userPath(path)] };
      const report = { ...(await inspectModel(settings)), ...outlined };
      console.log(flags.get(OPTIONS.json) ? JSON.stringify(report, null, 2) : describeInspection(report));
    } finally {
      await rm(outlineFolder, { recursive: true });
    }
  },
});
