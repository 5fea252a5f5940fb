import { describe, expect, test } from "bun:test";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../../src/common/inference/settings.ts";
import type { Runtime } from "../../../src/runtime/manifest.ts";
import type { Classification } from "../../../src/server/routing/classes.ts";
import { decide, type Situation } from "../../../src/server/routing/decide.ts";
import { SHIPPED_POLICY } from "../../../src/server/routing/policy.ts";
import { EMPTY_REGISTRY, type Registry } from "../../../src/server/routing/registry.ts";

function runtime(name: string, backend: string, more: Partial<Runtime["manifest"]> = {}): Runtime {
  const libraries = [{ name: `libggml-${backend}`, sha256: "" }];
  const manifest = { name, hash: `${name}1`, llamaVersion: "", patches: [], libraries };
  return { folder: `/${name}`, manifest: { format: 1, ...manifest, capabilities: ["core"], ...more } };
}

const BUILT_IN = runtime("built-in", "vulkan.so", { capabilities: ["core", "vision", "draft"] });
const RUNTIMES = [BUILT_IN, runtime("amd", "hrx.so.0"), runtime("fpx", "hip.so")];
const MODEL = { architecture: "qwen3", experts: 0, rotated: false };
const CODE_ON_HRX = { ...SHIPPED_POLICY, own: true, classes: { code: { device: "hrx", why: "faster" } } };

type Changes = Partial<Omit<Situation, "settings">> & { settings?: Partial<ModelSettings> };

function options(changes: Changes = {}, classification?: Classification) {
  const settings = { ...DEFAULT_SETTINGS, path: "model.gguf", ...changes.settings };
  const usual = { model: MODEL, runtimes: RUNTIMES, policy: SHIPPED_POLICY, registry: EMPTY_REGISTRY };
  return decide({ ...usual, ...changes, settings }, classification);
}

/** The open options, best first. */
function order(changes?: Changes, classification?: Classification): string[] {
  return options(changes, classification).flatMap((option) =>
    option.kind === "open" ? `${option.profile.name}/${option.runtime.manifest.name}` : [],
  );
}

function refusals(changes: Changes): string {
  return options(changes)
    .flatMap((option) => (option.kind === "closed" ? option.why : []))
    .join("\n");
}

function gates(passed: boolean, runtimeHash = "amd1"): Registry {
  const candidate = { device: "hrx", runtime: "amd", runtimeHash };
  const baseline = { device: "vulkan", runtime: "built-in", runtimeHash: "built-in1" };
  return { ...EMPTY_REGISTRY, gates: [{ candidate, baseline, passed, machine: "", date: "" }] };
}

function failed(device: string, runtime: string, architecture = "qwen3"): Registry {
  const check = { device, runtime, runtimeHash: "older", architecture, model: "", date: "" };
  return { ...EMPTY_REGISTRY, checks: [{ ...check, result: "failed" }] };
}

describe("auto", () => {
  test("tries Vulkan, then the other GPU routes, then each runtime's CPU", () => {
    expect(order()).toEqual(["vulkan/built-in", "hrx/amd", "rocm/fpx", "cpu/built-in", "cpu/amd", "cpu/fpx"]);
  });

  test("takes a class's device only from the policy's least confidence up", () => {
    const first = (confidence: number) => options({ policy: CODE_ON_HRX }, { requestClass: "code", confidence })[0];
    expect(first(0.16)).toMatchObject({ profile: { name: "hrx" }, reason: "faster" });
    expect(first(0.15).profile.name).toBe("vulkan");
  });

  test("falls back to the default for a class whose device has no runtime", () => {
    const changes = { policy: CODE_ON_HRX, runtimes: [BUILT_IN] };
    expect(order(changes, { requestClass: "code", confidence: 1 })[0]).toBe("vulkan/built-in");
  });

  test("prefers ROCm for a rotated file, where a runtime has it", () => {
    const model = { ...MODEL, rotated: true };
    expect(order({ model })[0]).toBe("rocm/fpx");
    expect(options({ model, runtimes: RUNTIMES.slice(0, 2) })[0].profile.name).toBe("vulkan");
  });

  test("keeps a rotated file with a plain Q4_0 drafter off ROCm", () => {
    const model = { ...MODEL, rotated: true, plainCompanion: "draft.gguf" };
    expect(order({ model })).not.toContain("rocm/fpx");
    expect(refusals({ model, settings: { device: "rocm" } })).toContain("draft.gguf is plain Q4_0");
  });

  test("prefers a candidate that passed the gates, for every class, until a runtime changes", () => {
    expect(order({ registry: gates(true) })[0]).toBe("hrx/amd");
    expect(order({ registry: gates(true) }, { requestClass: "prose", confidence: 1 })[0]).toBe("hrx/amd");
    expect(order({ registry: gates(false) })[0]).toBe("vulkan/built-in");
    expect(order({ registry: gates(true, "amd0") })[0]).toBe("vulkan/built-in");
  });

  test("prefers the candidate on the runtime that passed, and on no other", () => {
    const runtimes = [BUILT_IN, runtime("a-newer", "hrx.so"), RUNTIMES[1]];
    expect(order({ registry: gates(true), runtimes }).slice(0, 3)).toEqual([
      "hrx/amd",
      "vulkan/built-in",
      "hrx/a-newer",
    ]);
  });

  test("lets the user's own policy stand over the gates", () => {
    expect(order({ registry: gates(true), policy: CODE_ON_HRX })[0]).toBe("vulkan/built-in");
  });

  test("never takes a device that failed its check on this architecture", () => {
    const registry = { ...gates(true), checks: failed("hrx", "amd").checks };
    expect(order({ registry })).not.toContain("hrx/amd");
    expect(order({ registry, settings: { device: "hrx" } })).toEqual(["hrx/amd"]);
    expect(order({ registry: failed("hrx", "amd", "llama") })).toContain("hrx/amd");
    expect(order({ registry: failed("cpu", "built-in") })).toContain("cpu/built-in");
  });
});

describe("a device that cannot do what is asked is passed over, and refused when named", () => {
  test.each<[Partial<ModelSettings>, string]>([
    [{ flashAttention: "off" }, "without flash attention"],
    [{ cacheTypeV: "q8_0" }, "f16 KV cache, not q8_0"],
    [{ unifiedKv: false }, "--no-kv-unified"],
    [{ projector: { path: "p.gguf", offload: true } }, "lacks vision"],
    [{ draft: { kind: "mtp" } }, "lacks drafting"],
    [{ rpc: ["host:1"] }, "--rpc"],
  ])("%j", (settings, reason) => {
    expect(order({ settings })).not.toContain("hrx/amd");
    expect(refusals({ settings: { ...settings, device: "hrx" } })).toContain(reason);
  });
});

describe("names", () => {
  test("a ggml name picks its profile and its devices", () => {
    expect(options({ settings: { device: "HRX0" } })).toMatchObject([
      { profile: { name: "hrx" }, deviceNames: ["HRX0"] },
    ]);
  });

  test("a backend without a profile is reached by its own name, but never by auto", () => {
    const runtimes = [BUILT_IN, runtime("nv", "cuda.so")];
    expect(order({ runtimes, settings: { device: "CUDA0" } })).toEqual(["cuda/nv"]);
    expect(order({ runtimes })).not.toContain("cuda/nv");
  });

  test("--runtime leaves the others out", () => {
    expect(order({ settings: { runtime: "fpx" } })).toEqual(["rocm/fpx", "cpu/fpx"]);
  });

  test("an unknown device or runtime lists the known ones", () => {
    expect(() => options({ settings: { device: "tpu" } })).toThrow("vulkan, hrx, rocm, npu, cpu");
    expect(() => options({ settings: { runtime: "amdd" } })).toThrow("built-in, amd, fpx");
  });
});
