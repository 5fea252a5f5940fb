import { sendToParent } from "../../common/ipc/parent.ts";
import type { FromWorker } from "../../common/protocol/worker.ts";
import type { Context } from "../../runtime/core/context.ts";

/** Of llama.cpp's many warnings, those that say that replies may be worse, or a setting is not as asked. */
const MATTERS = /may be degraded|suboptimal|missing pre-tokenizer|forcing off|bad metadata override/i;

/** Passes on what llama.cpp has warned of while the model was loaded. */
export function showNativeWarnings({ facts }: Context): void {
  const lines = (facts.warnings ?? "").split("\n").filter((line) => MATTERS.test(line));
  // Lines start with the name of the function that logged them.
  for (const line of new Set(lines.map((line) => line.replace(/^\S+: +/, "")))) {
    sendToParent([{ type: "warning", message: `llama.cpp warns: ${line}` } satisfies FromWorker]);
  }
}
