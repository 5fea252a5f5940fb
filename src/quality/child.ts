import { basename } from "node:path";
import { Context } from "../runtime/core/context.ts";
import { Model } from "../runtime/core/model.ts";
import { UserError } from "../support/errors.ts";
import { contentKey } from "../support/hash.ts";
import { answer, type Handlers } from "../ipc/calls.ts";
import { openDevices } from "../worker/devices.ts";
import { estimate } from "../worker/estimate.ts";
import { contextOptions, modelOptions } from "../worker/sizing.ts";
import type { Call, Job } from "../protocol/worker.ts";
import { LOGITS_BATCH } from "./measure.ts";
import type { LogitsCalls } from "./protocol.ts";

/** The process behind `openLogits`. It answers its parent until that kills it. */
export function runLogitsChild(): void {
  let loaded: Context | undefined;
  const context = () => {
    if (!loaded) throw new Error("no model is loaded");
    return loaded;
  };

  const handlers: Handlers<LogitsCalls> = {
    async load({ cells, ...job }) {
      const { context, device } = await load(job, cells);
      loaded = context;
      const { offsets, bytes } = context.model.vocabulary();
      return { device, vocabularyKey: contentKey(offsets, bytes), start: context.model.frame().before };
    },
    tokenize: (text) => context().model.tokenize(text, false),
    logits({ tokens, position, rows }) {
      if (position === 0) context().trim(0, 0);
      return context().logits(tokens, { position, rows });
    },
  };
  process.on("message", async (call: Call) => process.send?.(await answer(handlers, call)));
}

async function load(job: Job, cells: number): Promise<{ context: Context; device: string }> {
  const devices = openDevices(job.target, job.settings.rpc);
  // It throws when the model does not fit, which is kinder than running out of memory.
  await estimate(job, devices);
  const model = Model.load(devices.core, modelOptions(job, devices));
  const sizes = { slots: 1, batchSize: LOGITS_BATCH, outputs: LOGITS_BATCH };
  const context = new Context(model, { ...contextOptions(job, model.facts, cells), ...sizes });
  if (!context.facts.remembers || !model.facts.autoregressive) {
    throw new UserError(`${basename(job.settings.path)} does not predict the next token, so it has no perplexity`);
  }
  return { context, device: devices.main.name };
}
