import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { libraryIn, type Runtime } from "../../runtime/manifest.ts";

/** What routing needs to know of a model. */
export interface RoutedModel {
  architecture: string;
  experts: number;
  /** Whether it has the Hadamard stamp. */
  rotated: boolean;
  /** A drafter or projector beside it that has Q4_0 weights and no stamp. */
  plainCompanion?: string;
}

/** Why a device cannot run a model with these settings, if it cannot. */
export function deviceObjection(profile: DeviceProfile, settings: ModelSettings, model?: RoutedModel) {
  const { name, requires = {} } = profile;
  const otherKv = [settings.cacheTypeK, settings.cacheTypeV].find((type) => type !== "f16");
  if (requires.flashAttention && settings.flashAttention === "off") {
    return `${name} fails without flash attention: leave out --flash-attn off`;
  }
  if (requires.f16Kv && otherKv) {
    return `${name} takes an f16 KV cache, not ${otherKv}: leave out --cache-type-k and --cache-type-v`;
  }
  if (requires.unifiedKv && settings.unifiedKv === false) {
    return `${name} needs one KV pool for all requests: leave out --no-kv-unified`;
  }
  if (profile.rotated && model?.rotated && model.plainCompanion) {
    const cause = `${name} rotates every Q4_0 weight beside a Hadamard-rotated model`;
    return `${cause}, and ${model.plainCompanion} is plain Q4_0: use another quantization of it`;
  }
  return undefined;
}

/** Why a runtime cannot serve these settings, if it cannot. */
export function runtimeObjection(runtime: Runtime, { projector, draft, rpc }: ModelSettings): string | undefined {
  const { name, capabilities } = runtime.manifest;
  const lacks = (feature: string) =>
    `the runtime ${name} lacks ${feature}: add it from a llama.cpp source tree and its build, or use another runtime`;
  if (projector && !capabilities.includes("vision")) return lacks("vision, which --mmproj needs");
  if (draft.kind !== "none" && draft.kind !== "ngram" && !capabilities.includes("draft")) {
    return lacks("drafting with a model");
  }
  return rpc.length > 0 && !libraryIn(runtime, "libggml-rpc.so") ? lacks("the backend that --rpc needs") : undefined;
}
