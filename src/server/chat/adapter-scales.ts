import type { Generation } from "../../common/inference/generation.ts";
import type { LoadedFacts } from "../../common/inference/inference.ts";
import { RequestError } from "../../common/support/errors.ts";

/**
 * Scales for some of a model's LoRA adapters. An id is the adapter's position among the flags, and the others get 0.
 */
export type AdapterChoice = { id: number; scale: number }[];

/** Holds the default scales of a model's LoRA adapters, and works out the scales of each reply. */
export class AdapterScales {
  private readonly loaded: number[];
  private defaults: number[];

  constructor(private readonly facts: Pick<LoadedFacts, "adapters" | "scalesAdapters">) {
    this.loaded = (facts.adapters ?? []).map(({ scale }) => scale);
    this.defaults = this.loaded;
  }

  list(): { id: number; path: string; scale: number }[] {
    return (this.facts.adapters ?? []).map(({ path }, id) => ({ id, path, scale: this.defaults[id] ?? 0 }));
  }

  /** Sets the scales for requests that do not give their own. */
  setDefaults(choice: AdapterChoice): void {
    this.defaults = this.scalesOf(choice);
  }

  /** A generation's scales. They go into its cache salt, since a prompt cached under other scales cannot be reused. */
  apply(choice: AdapterChoice | undefined, cacheSalt?: string): Pick<Generation, "adapterScales" | "cacheSalt"> {
    const adapterScales = choice ? this.scalesOf(choice) : this.defaults;
    if (Bun.deepEquals(adapterScales, this.loaded)) return { cacheSalt };
    return { adapterScales, cacheSalt: JSON.stringify({ cacheSalt, adapterScales }) };
  }

  private scalesOf(choice: AdapterChoice): number[] {
    const { loaded } = this;
    const scales = loaded.map(() => 0);
    for (const { id, scale } of choice) {
      if (id >= loaded.length) {
        const known = loaded.length > 0 ? "GET /lora-adapters lists them" : "start the server with --lora";
        throw new RequestError("invalid", `there is no LoRA adapter ${id}: ${known}`, "lora");
      }
      scales[id] = scale;
    }
    if (!this.facts.scalesAdapters && !Bun.deepEquals(scales, loaded)) {
      const problem = "this runtime cannot change LoRA scales: add it again with this engine";
      throw new RequestError("invalid", problem, "lora");
    }
    return scales;
  }
}
