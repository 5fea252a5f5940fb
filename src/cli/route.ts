import { formatBytes } from "../common/support/units.ts";
import { describeExpertCache } from "../models/experts.ts";
import type { Classification } from "../server/routing/classes.ts";
import { columns } from "./devices/columns.ts";
import { chosenModel } from "./flags/chosen-model.ts";
import { flagCommand, JSON_OUTPUT, printJson } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { MODEL_FLAGS } from "./flags/model-flags.ts";
import { text } from "./flags/readers.ts";

const OPTIONS = {
  prompt: flag("-p --prompt", text("TEXT"), "Decide for a conversation that opens with this"),
  JSON_OUTPUT,
};

export const route = flagCommand({
  name: "route",
  summary: "Show where a model would run and why, without loading it",
  usage: "-m MODEL [flags, as for serve]",
  flags: { Options: OPTIONS, ...MODEL_FLAGS },
  async run(flags) {
    const { settings, facts } = await chosenModel(flags);
    const explainer = await (await import("../server/placement/explain.ts")).Explainer.of(settings, facts);
    const prompt = flags.get(OPTIONS.prompt);
    const request = prompt ? await classOf(prompt, settings.layaModel) : undefined;
    const decision = await explainer.explain(request);
    const classes = await explainer.classes();
    if (flags.get(JSON_OUTPUT)) {
      const about = { model: settings.path, class: request?.requestClass, confidence: request?.confidence };
      return printJson({ ...about, ...decision, classes });
    }
    const variables = Object.entries(decision.environment).map(([name, value]) =>
      value === null ? `${name} unset` : `${name}=${value}`,
    );
    const { contextSize, parallel, layout, microBatchSize, flashAttention, expertCache, drafter } = decision.settings;
    const rows = [
      ...(request ? [["class", `${request.requestClass} (confidence ${request.confidence.toFixed(2)})`]] : []),
      ["device", decision.device],
      ["runtime", decision.runtime],
      ["reason", decision.reason],
      ["context", `${contextSize} tokens, ${layout}, for ${parallel} requests at once`],
      ["micro-batch", `${microBatchSize} tokens`],
      ["flash attention", flashAttention],
      ["drafter", drafter],
      ...(expertCache ? [["experts", `from disk: ${describeExpertCache(expertCache, facts.experts)}`]] : []),
      ...decision.memory.map(({ pool, bytes }) => ["memory", `${formatBytes(bytes)} of ${pool}`]),
      ...variables.map((variable) => ["environment", variable]),
      ...decision.passedOver.map(({ device, why }) => ["passed over", `${device}: ${why}`]),
      ...Object.entries(classes).map(([name, { device, reason }]) => [`class ${name}`, `${device}: ${reason}`]),
    ];
    console.log(columns(rows));
  },
});

async function classOf(prompt: string, layaModel?: string): Promise<Classification> {
  const { classify } = await import("../server/routing/classes.ts");
  const classifier = layaModel ? await (await import("../server/placement/laya.ts")).openLaya(layaModel) : undefined;
  return classify(prompt, classifier).finally(() => classifier?.stop());
}
