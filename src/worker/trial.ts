import { ladderOf } from "../common/inference/shapes.ts";
import type { Handlers } from "../common/ipc/calls.ts";
import type { Calls, TrialChunk } from "../common/protocol/worker.ts";
import { UserError } from "../common/support/errors.ts";
import { Context } from "../runtime/core/context.ts";
import { Model } from "../runtime/core/model.ts";
import { Outputs } from "../runtime/outputs/outputs.ts";
import { planLoad } from "./load/plan.ts";
import { modelOptions, sequencesPerBatch } from "./load/sizing.ts";

type TrialCalls = Pick<Calls, "openTrial" | "trialTokens" | "trialBatch">;

/** The worker's side of a `Trial`. */
export function trialHandlers(): Handlers<TrialCalls> {
  let open: { context: Context; outputs: Outputs } | undefined;
  const opened = () => {
    if (!open) throw new Error("no model is open for trial");
    return open;
  };
  return {
    async openTrial({ rows, ...spec }) {
      const { profile } = spec.target;
      const generates = spec.settings.task === "generate";
      const { devices, asSet: plan } = await planLoad(spec, "probed");
      const { options, companions } = plan;
      const model = Model.load(devices.core, modelOptions(plan, devices, companions));
      const outputs = Math.min(options.batchSize, Math.max(rows, options.slots));
      const context = new Context(model, generates ? { ...options, outputs } : { ...options, slots: 1 });
      if (generates && !(context.facts.remembers && model.facts.autoregressive)) {
        throw new UserError(`${spec.model.path} does not predict the next token: give a model that generates`);
      }
      open = { context, outputs: new Outputs(context, generates ? "logits" : "embeddings") };
      const { batchSize } = context.facts;
      return {
        device: devices.main.name,
        description: devices.main.description.trim(),
        batchSize,
        sequencesPerBatch: sequencesPerBatch(profile),
        ladder: profile.shapes?.kind === "exact" ? ladderOf(profile.shapes, batchSize) : undefined,
        start: model.frame().before,
      };
    },
    trialTokens: ({ text, special }) => opened().context.model.tokenize(text, special),
    trialBatch: (chunks) => compute(opened(), chunks),
  };
}

function compute({ context, outputs }: { context: Context; outputs: Outputs }, chunks: TrialChunk[]): Float32Array[] {
  for (const { slot, position } of chunks) if (position === 0 && context.facts.remembers) context.trim(slot, 0);
  context.rehearse(chunks);
  let end = 0;
  return chunks.map(({ tokens, rows }) => {
    end += tokens.length;
    return outputs.rows(end - rows, rows);
  });
}
