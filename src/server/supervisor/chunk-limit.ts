// amdgpu resets a GPU whose submission outlasts its lockup timeout, which a long prompt's chunk can do at depth.
import { readFileSync } from "node:fs";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import { contentKey } from "../../common/support/hash.ts";
import { cachePath } from "../../common/support/paths.ts";
import { rememberJson } from "../../common/support/stored-json.ts";

const FORMAT = 2;

/** A device that is lost even with chunks of this size has another problem. */
export const SHORTEST_CHUNK = 64;

/** One loss may be another program's doing or a suspend's, so a later start heeds a limit only after this many. */
const LOSSES_TO_KEEP = 2;

export function isDeviceLoss(cause: string): boolean {
  return /device ?lost|GPU Hang/i.test(cause);
}

/** The longest prompt chunk that a model has not lost a device with. */
export class ChunkLimit {
  readonly path: string;
  private limit = Infinity;
  private losses = 0;

  constructor(private readonly spec: LoadSpec) {
    const { target, model } = spec;
    const key = contentKey(JSON.stringify([target.profile.name, target.deviceNames, model.geometryKey]));
    this.path = cachePath("limits", `${key}.json`);
    try {
      const { format, tokens, losses } = JSON.parse(readFileSync(this.path, "utf8"));
      if (format !== FORMAT || !Number.isInteger(tokens) || !Number.isInteger(losses)) return;
      this.losses = losses;
      if (losses >= LOSSES_TO_KEEP && tokens >= SHORTEST_CHUNK) this.limit = tokens;
    } catch {
      // The device has never been lost.
    }
  }

  /** The tokens of a chunk, if the limit is what sets them. */
  get tokens(): number | undefined {
    return this.limit < this.usual ? this.limit : undefined;
  }

  /** Halves the limit, and returns whether there was room to. */
  lower(): boolean {
    const half = Math.floor((this.tokens ?? this.usual) / 2);
    if (!(half >= SHORTEST_CHUNK)) return false;
    this.limit = half;
    this.losses++;
    void rememberJson(this.path, { format: FORMAT, model: this.spec.model.path, tokens: half, losses: this.losses });
    return true;
  }

  private get usual(): number {
    const { settings, target } = this.spec;
    return Math.min(settings.microBatchSize ?? target.profile.batchSize, settings.batchSize);
  }
}
