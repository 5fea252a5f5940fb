import { existsSync } from "node:fs";
import { join } from "node:path";
import { DEFAULT_CONTEXT } from "../../common/inference/settings.ts";
import { userPath } from "../../common/support/paths.ts";
import { findModel } from "../../models/hub/find.ts";
import { parseReference, splitQuantization } from "../../models/hub/reference.ts";
import { hubSettings } from "../../models/hub/settings.ts";
import type { ModelSource } from "../../models/resolve.ts";
import { type ModelSummary, summarize } from "../../models/summary.ts";
import type { Flags } from "../flags/flag.ts";
import { SOURCE } from "../flags/model-flags.ts";
import { flagSettings } from "../flags/model-settings.ts";

/** What a model will be once it is loaded with these flags. Rejects if it is not on disk yet. */
export async function summaryOf(source: ModelSource, flags: Flags): Promise<ModelSummary> {
  const found = await filesOf(source);
  const sees = flags.get(SOURCE.findProjector) !== false;
  const summary = await summarize(found.path, sees ? (flags.get(SOURCE.projector) ?? found.projector) : undefined);
  if (summary.task === "transcribe") return summary;
  const settings = flagSettings(flags);
  const task = settings.task === "generate" ? summary.task : settings.task;
  const wanted = settings.contextSize ?? DEFAULT_CONTEXT[task];
  const lengths = [wanted, summary.trainedContext].flatMap((length) => length || []);
  return {
    ...summary,
    task,
    sees: sees && summary.sees,
    contextSize: lengths.length > 0 ? Math.min(...lengths) : undefined,
  };
}

async function filesOf(source: ModelSource): Promise<{ path: string; projector?: string }> {
  if ("path" in source) {
    const path = userPath(source.path);
    return { path: existsSync(path) ? path : splitQuantization(path)[0] };
  }
  const hub = { ...hubSettings(), offline: true };
  const { folder, selection } = await findModel(hub, parseReference(source.repository), { projector: false });
  if (selection.format !== "gguf") return { path: folder };
  return { path: join(folder, selection.model), projector: selection.projector && join(folder, selection.projector) };
}
