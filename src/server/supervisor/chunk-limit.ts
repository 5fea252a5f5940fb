// amdgpu resets a GPU when one job outlasts its lockup timeout, as a chunk deep in a long prompt can.

import { basename } from "node:path";
import { Type } from "@sinclair/typebox";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { microBatchOf, requiredSettings } from "../../models/load-settings.ts";
import { unopenedSite } from "../../runtime/probes/site.ts";
import { recall, remember } from "../../runtime/probes/store.ts";
import type { Key } from "../../runtime/probes/verdict.ts";

/** A device that is lost even with chunks of this size has another problem. */
export const SHORTEST_CHUNK = 64;

/** The tokens of a chunk after the latest loss of the device. */
const Evidence = Type.Integer({ minimum: SHORTEST_CHUNK });

export function isDeviceLoss(cause: string): boolean {
  return /device ?lost|GPU Hang/i.test(cause);
}

/** The longest prompt chunk with which a model has not lost its device. Serving is the probe here. */
export class ChunkLimit {
  private readonly key: Key<typeof Evidence>;
  private limit: number;
  private lostBefore: boolean;

  constructor(private readonly spec: LoadSpec) {
    const { target, model } = spec;
    const site = unopenedSite(target);
    this.key = { probe: "chunks", site, kind: model.geometryKey, model: basename(model.path), evidence: Evidence };
    const earlier = recall(this.key);
    this.lostBefore = earlier !== undefined;
    this.limit = earlier?.result === "fail" ? earlier.evidence : Infinity;
  }

  /** The tokens of a chunk, if the limit makes it shorter than usual. */
  get tokens(): number | undefined {
    return this.limit < this.usual ? this.limit : undefined;
  }

  /** Halves the chunk after a loss of the device. Returns false if it is too short for that. */
  lower(): boolean {
    const half = Math.floor((this.tokens ?? this.usual) / 2);
    if (!(half >= SHORTEST_CHUNK)) return false;
    // Another program or a suspend can cause a single loss, so later starts keep the limit only after a second one.
    const result = this.lostBefore ? "fail" : "inconclusive";
    const why = `the device was lost ${this.lostBefore ? "again" : "once"}, and chunks were cut to ${half} tokens`;
    void remember(this.key, { result, why, evidence: half });
    this.limit = half;
    this.lostBefore = true;
    return true;
  }

  private get usual(): number {
    return microBatchOf({ ...this.spec, settings: requiredSettings(this.spec) });
  }
}
