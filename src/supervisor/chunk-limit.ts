// amdgpu resets a GPU whose submission outlasts its lockup timeout, which a long prompt's chunk can do at depth.
import { readFileSync } from "node:fs";
import type { LoadSpec } from "../protocol/worker.ts";
import { contentKey } from "../support/hash.ts";
import { cachePath } from "../support/paths.ts";
import { rememberJson } from "../support/stored-json.ts";

const FORMAT = 1;

/** A device that is lost even at this size has another problem. */
const SHORTEST = 64;

export function isDeviceLoss(cause: string): boolean {
  return /device ?lost|GPU Hang/i.test(cause);
}

/** The longest prompt chunk that a model has not lost a device with, kept from one start to the next. */
export class ChunkLimit {
  readonly path: string;
  private limit = Infinity;

  constructor(private readonly spec: LoadSpec) {
    const { target, model } = spec;
    const key = contentKey(JSON.stringify([target.profile.name, target.deviceNames, model.geometryKey]));
    this.path = cachePath("limits", `${key}.json`);
    try {
      const { format, tokens } = JSON.parse(readFileSync(this.path, "utf8"));
      if (format === FORMAT && Number.isInteger(tokens) && tokens >= SHORTEST) this.limit = tokens;
    } catch {
      // The device has never been lost.
    }
  }

  /** The tokens of a chunk, if the limit is what sets them. */
  get tokens(): number | undefined {
    return this.limit < this.unlimited ? this.limit : undefined;
  }

  /** Halves the limit, and returns whether there was room to. */
  lower(): boolean {
    const half = Math.floor((this.tokens ?? this.unlimited) / 2);
    if (!(half >= SHORTEST)) return false;
    this.limit = half;
    void rememberJson(this.path, { format: FORMAT, model: this.spec.model.path, tokens: half });
    return true;
  }

  private get unlimited(): number {
    const { settings, target } = this.spec;
    return Math.min(settings.microBatchSize ?? target.profile.batchSize, settings.batchSize);
  }
}
