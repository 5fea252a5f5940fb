import type { ModelSettings } from "../../common/inference/settings.ts";
import { DeviceAbsent } from "../../common/ipc/calls.ts";
import type { LoadPlan } from "../../common/protocol/load.ts";
import type { ModelFacts } from "../../models/facts.ts";
import type { Need } from "../../models/fit.ts";
import { type Classification, REQUEST_CLASSES } from "../routing/classes.ts";
import { decide, type Option, reasonFor, type Situation } from "../routing/decide.ts";
import { situationOf, targetOf } from "../routing/targets.ts";
import { askWorker } from "../supervisor/process.ts";
import { prepareSpec } from "./prepare.ts";

/** Where a model, or one class of its requests, would run. */
export interface Explanation {
  device: string;
  runtime: string;
  reason: string;
  /** The worker's environment variables that differ from this process's. Null removes one. */
  environment: Record<string, string | null>;
  settings: Pick<LoadPlan["settings"], "flashAttention" | "microBatchSize" | "contextSize" | "parallel"> &
    Pick<LoadPlan, "layout" | "expertCache"> & { drafter: string };
  memory: Need[];
  passedOver: { device: string; runtime?: string; why: string }[];
}

type Finding = { plan: LoadPlan } | { why: string };

/** Follows a decision as `serve` would, asking each device whether it is there, but loads no weights. */
export class Explainer {
  private readonly findings = new Map<string, Promise<Finding>>();

  private constructor(
    private readonly situation: Situation,
    private readonly model: ModelFacts,
  ) {}

  static async of(settings: ModelSettings, model: ModelFacts): Promise<Explainer> {
    return new Explainer(await situationOf(settings, model), model);
  }

  /** Throws `DeviceAbsent` if nothing can run the model. */
  async explain(classification?: Classification): Promise<Explanation> {
    const passedOver: Explanation["passedOver"] = [];
    for (const option of decide(this.situation, classification)) {
      const device = option.profile.name;
      const finding = option.kind === "open" ? await this.find(option) : option;
      if ("why" in finding) passedOver.push({ device, runtime: option.runtime?.manifest.name, why: finding.why });
      else if (option.kind === "open") {
        const { target, settings, layout, expertCache, memory } = finding.plan;
        const { flashAttention, microBatchSize, contextSize, parallel, draft } = settings;
        return {
          device,
          runtime: target.runtime.manifest.name,
          reason: reasonFor(option, passedOver[0] && { name: passedOver[0].device }),
          environment: Object.fromEntries(
            Object.entries(target.environment).map(([name, value]) => [name, value ?? null]),
          ),
          settings: { flashAttention, microBatchSize, contextSize, parallel, layout, expertCache, drafter: draft.kind },
          memory: memory.needs,
          passedOver,
        };
      }
    }
    throw new DeviceAbsent(
      (passedOver.findLast(({ runtime }) => runtime) ?? passedOver[0])?.why ?? "no device is there",
    );
  }

  /** Where each class goes when its classifier is sure. */
  async classes(): Promise<Record<string, Pick<Explanation, "device" | "runtime" | "reason">>> {
    const entries = REQUEST_CLASSES.map(async (requestClass) => {
      const { device, runtime, reason } = await this.explain({ requestClass, confidence: 1 });
      return [requestClass, { device, runtime, reason }];
    });
    return Object.fromEntries(await Promise.all(entries));
  }

  private find(option: Extract<Option, { kind: "open" }>): Promise<Finding> {
    const key = `${option.profile.name} ${option.runtime.folder}`;
    const finding = this.findings.get(key) ?? this.ask(option);
    this.findings.set(key, finding);
    return finding;
  }

  private async ask(option: Extract<Option, { kind: "open" }>): Promise<Finding> {
    const { situation, model } = this;
    try {
      const spec = await prepareSpec({
        target: targetOf(option, situation),
        settings: situation.settings,
        model,
      });
      return { plan: await askWorker(spec.target, "plan", spec) };
    } catch (error) {
      if (error instanceof DeviceAbsent) return { why: error.message };
      throw error;
    }
  }
}
