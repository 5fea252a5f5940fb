import type { Core } from "../../runtime/core/core.ts";
import { Model, type ModelOptions } from "../../runtime/core/model.ts";

/**
 * Models without their weights, for dry runs. llama.cpp takes a tenth of a second to read a header, and most of a
 * plan's estimates differ only in their context, so each model is kept until the plan is made.
 */
export class SizedModels implements Disposable {
  private readonly models = new Map<string, Model>();

  constructor(private readonly core: Core) {}

  get(options: ModelOptions): Model {
    const key = JSON.stringify(options);
    const model = this.models.get(key) ?? Model.load(this.core, { ...options, only: "sizes" });
    this.models.set(key, model);
    return model;
  }

  [Symbol.dispose](): void {
    for (const model of this.models.values()) model[Symbol.dispose]();
  }
}
