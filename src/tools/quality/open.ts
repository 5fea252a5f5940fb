import type { ModelSettings } from "../../common/inference/settings.ts";
import { ChildLost } from "../../common/ipc/calls.ts";
import { COMPILE_ALLOWANCE } from "../../common/ipc/watchdog.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import type { LogitsModel } from "../../common/protocol/worker.ts";
import { UserError } from "../../common/support/errors.ts";
import { onFirstPresent } from "../../server/placement/first-present.ts";
import { WorkerProcess } from "../../server/supervisor/process.ts";
import { LOGITS_BATCH, type LogitsSource } from "./measure.ts";

type OpenLogits = LogitsSource & LogitsModel & AsyncDisposable;

/**
 * Loads a model for sequences of up to `cells` tokens, on the device that would serve it. It gets a worker of its own,
 * since the model it is compared with may need another runtime.
 */
export async function openLogits(given: ModelSettings, cells: number): Promise<OpenLogits> {
  const settings: ModelSettings = { ...given, contextSize: cells, parallel: 1, draft: { kind: "none" } };
  return onFirstPresent(settings, (spec) => openOn(spec, cells));
}

async function openOn(spec: LoadSpec, cells: number): Promise<OpenLogits> {
  const worker = new WorkerProcess(spec.target);
  const { main } = worker;
  const seconds = spec.settings.watchdogSeconds;
  function explain(error: unknown): never {
    if (!(error instanceof ChildLost)) throw error;
    throw new UserError(`the worker that ran ${spec.model.path} failed (${error.message}): --verbose shows its log`);
  }
  const watched = <T>(answer: Promise<T>) => worker.within(COMPILE_ALLOWANCE * seconds, answer).catch(explain);
  const stop = async () => void (await worker.kill());
  try {
    return {
      ...(await worker.loading(seconds, main.call("openLogits", { ...spec, cells, batchSize: LOGITS_BATCH }))),
      tokenize: (text) => watched(main.call("logitsTokens", text)),
      logits: (tokens, position, rows) => watched(main.call("logits", { tokens, position, rows })),
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await stop();
    return explain(error);
  }
}
