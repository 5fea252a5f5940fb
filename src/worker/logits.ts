import { basename } from "node:path";
import type { Handlers } from "../common/ipc/calls.ts";
import type { LoadSpec } from "../common/protocol/load.ts";
import type { Calls } from "../common/protocol/worker.ts";
import { UserError } from "../common/support/errors.ts";
import { contentKey } from "../common/support/hash.ts";
import { Context } from "../runtime/core/context.ts";
import { Model } from "../runtime/core/model.ts";
import { planLoad } from "./load/plan.ts";
import { contextOptions, modelOptions } from "./load/sizing.ts";

/** The worker's side of `engine quality`. */
export function logitsHandlers(): Handlers<Pick<Calls, "openLogits" | "logitsTokens" | "logits">> {
  let loaded: Context | undefined;
  const context = () => {
    if (!loaded) throw new Error("no model is loaded");
    return loaded;
  };

  return {
    async openLogits({ cells, batchSize, ...spec }) {
      const { context, device } = await load(spec, cells, batchSize);
      loaded = context;
      const { offsets, bytes } = context.model.vocabulary();
      return { device, vocabularyKey: contentKey(offsets, bytes), start: context.model.frame().before };
    },
    logitsTokens: (text) => context().model.tokenize(text, false),
    logits({ tokens, position, rows }) {
      if (position === 0) context().trim(0, 0);
      return context().logits(tokens, { position, rows });
    },
  };
}

async function load(spec: LoadSpec, cells: number, batchSize: number): Promise<{ context: Context; device: string }> {
  const { devices, asSet: plan } = await planLoad(spec, "probed");
  const model = Model.load(devices.core, modelOptions(plan, devices));
  const sizes = { slots: 1, batchSize, outputs: batchSize };
  const context = new Context(model, { ...contextOptions(plan, model.facts, cells), ...sizes });
  if (!context.facts.remembers || !model.facts.autoregressive) {
    throw new UserError(`${basename(spec.settings.path)} does not predict the next token, so it has no perplexity`);
  }
  return { context, device: devices.main.name };
}
