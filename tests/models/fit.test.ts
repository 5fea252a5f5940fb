import { describe, expect, test } from "bun:test";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import hrx from "../../config/devices/hrx.json";
import rocm from "../../config/devices/rocm.json";
import vulkan from "../../config/devices/vulkan.json";
import { DoesNotFit } from "../../src/common/support/errors.ts";
import { GiB, MiB } from "../../src/common/support/units.ts";
import { hostMemory } from "../../src/common/system/memory.ts";
import { asItUsesMemory, type FitQuestion, fitContext, freeOn } from "../../src/models/fit.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

/** 10 GiB of weights and 1 GiB for each 8,192 tokens, on a GPU with `free` GiB. */
function question(kind: "gpu" | "integrated", free: number, more: Partial<FitQuestion> = {}): FitQuestion {
  return {
    path: "/models/model.gguf",
    wanted: 65_536,
    least: 65_536,
    usesAt: (cells) => [{ device: "Vulkan0", weights: 10 * GiB, kv: (cells / 8192) * GiB, scratch: 0 }],
    devices: [
      { name: "Vulkan0", description: "", registry: "Vulkan", kind, freeBytes: free * GiB, totalBytes: 16 * GiB },
    ],
    host: { available: 64 * GiB, total: 128 * GiB },
    reservedRam: 0,
    ...more,
  };
}

describe("fitting a context", () => {
  test("one that was asked for and does not fit is refused with the numbers and the way out", () => {
    expect(() => fitContext(question("gpu", 14))).toThrow(
      "model.gguf needs 18.0 GiB of Vulkan0 at --ctx-size 65536 and 14.0 GiB is free: lower --ctx-size to 26624 or use --cache-type-k q8_0",
    );
    expect(() => fitContext(question("gpu", 14))).toThrow(DoesNotFit);
  });

  test.each([10.1, 10.5, 12, 17.9])("with %d GiB free, the context that the refusal names does fit", async (free) => {
    const refusal = await Promise.try(() => fitContext(question("gpu", free))).catch((error) => error);
    const named = Number(/lower --ctx-size to (\d+)/.exec(refusal.message)?.[1]);
    expect(fitContext(question("gpu", free, { wanted: named, least: named })).contextSize).toBe(named);
    expect(named).toBeGreaterThan((free - 10) * 8192 * 0.5);
  });

  test("weights that do not fit are given no context", () => {
    expect(() => fitContext(question("gpu", 10))).toThrow("is free: use a smaller quantization");
  });

  test("the CPU has what the host has available, though ggml calls all of its RAM free", () => {
    const { devices, host } = question("gpu", 14);
    expect([freeOn(devices[0], host), freeOn({ ...devices[0], kind: "cpu" }, host)]).toEqual([14 * GiB, 64 * GiB]);
  });

  test("one of our own choosing shrinks, and leaves headroom", () => {
    expect(fitContext(question("gpu", 14, { least: 2048 })).contextSize).toBe(3.25 * 8192);
    expect(fitContext(question("gpu", 40, { least: 2048 })).contextSize).toBe(65_536);
  });

  test("unified memory is counted once, beyond the carve-out, with the RAM cache charged to it", () => {
    const host = { available: 20 * GiB, total: 32 * GiB, amd: { vramFree: 2 * GiB } };
    const devices = question("integrated", 32).devices.map((device) => asItUsesMemory(device, vulkan, host));
    const { needs } = fitContext(question("integrated", 32, { host, devices, reservedRam: 3 * GiB }));
    expect(needs.map(({ pool, bytes }) => [pool, bytes / GiB])).toEqual([
      ["Vulkan0", 18],
      ["RAM", 19],
    ]);
    expect(() => fitContext(question("integrated", 32, { host, devices, reservedRam: 5 * GiB }))).toThrow(
      "lower --cache-ram",
    );
  });

  test("a low GTT limit is named when the RAM would suffice", () => {
    const gtt = { total: 8 * GiB, parameter: "ttm.pages_limit" };
    const host = { available: 100 * GiB, total: 128 * GiB, amd: { vramFree: GiB, gtt } };
    expect(() => fitContext(question("integrated", 9, { host }))).toThrow(
      /raise the GTT limit of 8.0 GiB.*ttm.pages_limit/,
    );
  });

  test("the executable refuses at once, with exit code 3", async () => {
    const args = [
      "serve",
      "-m",
      await syntheticModel("dense"),
      "--device",
      "cpu",
      "--port",
      "0",
      "--cache-ram",
      "900000000",
    ];
    const { code, stderr } = await runEngine(args);
    expect(code).toBe(3);
    expect(stderr).toMatch(
      /^error: dense.gguf needs [\d.]+ GiB of RAM at --ctx-size \d+ and .* is free: .*lower --cache-ram\n$/,
    );
  });
});

describe("on a Strix Halo", () => {
  /** The GiB of RAM that 18 GiB on a device are charged, or the refusal. */
  function charged(profile, kind: string, vram: number, gtt: number, description = "AMD Radeon 8060S Graphics") {
    const heap = { total: gtt * GiB, free: gtt * GiB, exceedsVram: gtt > vram, parameter: "ttm.pages_limit" };
    const host = { available: 30 * GiB, total: 32 * GiB, amd: { vramFree: vram * GiB, gtt: heap } };
    const device = { ...question(kind, 128).devices[0], description, registry: profile.registry };
    const devices = [asItUsesMemory(device, profile, host)];
    return (fitContext(question(kind, 0, { host, devices })).needs.at(-1)?.bytes ?? 0) / GiB;
  }

  test("Vulkan fills the carve-out first", () => expect(charged(vulkan, "integrated", 16, 24)).toBe(2));

  test.each([
    ["ROCm", rocm, "integrated"],
    ["a ROCm that calls the GPU a card", rocm, "gpu"],
    ["HRX", hrx, "gpu"],
    ["Vulkan, when it estimates for ROCm,", { ...vulkan, usesOneHeap: true }, "integrated"],
  ])("%s uses the larger heap alone", (_, profile, kind) => {
    expect(charged(profile, kind, 16, 24)).toBe(18);
    expect(charged(profile, kind, 96, 16)).toBe(0);
    expect(() => charged(profile, kind, 12, 16)).toThrow("16.0 GiB is free");
    expect(() => charged(profile, kind, 16, 12)).toThrow("16.0 GiB is free");
  });

  test.each(["AMD Radeon RX 7900 XTX", "AMD Radeon AI PRO R9700", "AMD Instinct MI210"])("%s takes no RAM", (name) => {
    expect(charged(rocm, "gpu", 16, 24, name)).toBe(0);
  });
});

describe("the host's memory", () => {
  function machine(files: Record<string, string | number>): string {
    const root = scratchFolder();
    for (const [path, content] of Object.entries({
      "proc/meminfo": "MemTotal: 67108864 kB\nMemAvailable:  33554432 kB\n",
      ...files,
    })) {
      mkdirSync(dirname(join(root, path)), { recursive: true });
      writeFileSync(join(root, path), `${content}\n`);
    }
    return root;
  }

  test("is what the kernel calls available", () => {
    expect(hostMemory(machine({}))).toEqual({ available: 32 * GiB, total: 64 * GiB, amd: undefined });
  });

  test("is bounded by any cgroup above this process, whose cached files count as room", () => {
    const root = machine({
      "proc/self/cgroup": "0::/services/engine",
      "sys/fs/cgroup/services/engine/memory.max": "max",
      "sys/fs/cgroup/services/memory.max": 8 * GiB,
      "sys/fs/cgroup/services/memory.current": 5 * GiB,
      "sys/fs/cgroup/services/memory.stat": `anon 7\ninactive_file ${GiB}\nactive_file ${GiB}`,
    });
    expect(hostMemory(root).available).toBe(5 * GiB);
  });

  test("is bounded by a version 1 cgroup too", () => {
    const root = machine({
      "proc/self/cgroup": "4:memory:/docker/abc",
      "sys/fs/cgroup/memory/memory.limit_in_bytes": 4 * GiB,
      "sys/fs/cgroup/memory/memory.usage_in_bytes": GiB,
    });
    expect(hostMemory(root).available).toBe(3 * GiB);
  });

  test("includes an AMD GPU's heaps", () => {
    const card = "sys/class/drm/card1/device/mem_info";
    const root = machine({
      [`${card}_vram_total`]: 512 * MiB,
      [`${card}_vram_used`]: 112 * MiB,
      [`${card}_gtt_total`]: 62 * GiB,
    });
    const gtt = { total: 62 * GiB, free: 62 * GiB, exceedsVram: true, parameter: "ttm.pages_limit" };
    expect(hostMemory(root).amd).toEqual({ vramFree: 400 * MiB, gtt });
  });

  describe("includes the pages that a GPU has freed", () => {
    const meminfo = (gibibytes: Record<string, number>) =>
      Object.entries(gibibytes)
        .map(([name, size]) => `${name}:   ${size * 2 ** 20} kB`)
        .join("\n");
    /** A model of 60 GiB has been unloaded, and another program has 4 GiB on the GPU. */
    const LINES = {
      MemTotal: 125,
      MemFree: 40,
      MemAvailable: 50,
      "Active(anon)": 8,
      Active: 12,
      Inactive: 7,
      Slab: 1.5,
    };
    const OLD_KERNEL = {
      "proc/meminfo": meminfo(LINES),
      "sys/class/drm/card0/device/mem_info_gtt_total": 110 * GiB,
      "sys/class/drm/card0/device/mem_info_gtt_used": 4 * GiB,
      "sys/module/ttm/parameters/page_pool_size": 62.5 * 2 ** 18,
    };
    const reporting = (GPUReclaim: number) => ({ "proc/meminfo": meminfo({ ...LINES, GPUReclaim }) });

    test.each([
      ["as the kernel reports them", reporting(59), 109],
      ["as the RAM that an older kernel does not account for", {}, 110],
      ["but not compressed swap", { "proc/vmstat": `nr_free_pages 1\nnr_zspages ${10 * 2 ** 18}` }, 100],
      ["up to the pool's limit", { "sys/module/ttm/parameters/page_pool_size": 2 ** 18 }, 51],
      ["under AMD's own driver", { ...reporting(0), "sys/module/amdttm/parameters/page_pool_size": 2 ** 24 }, 110],
      ["and none without a GPU", { "sys/class/drm/card0/device/mem_info_gtt_total": "" }, 50],
      ["within a cgroup's limit", { "sys/fs/cgroup/memory.max": 80 * GiB }, 80],
    ])("%s", (_, files, available) => {
      expect(hostMemory(machine({ ...OLD_KERNEL, ...files })).available).toBe(available * GiB);
    });
  });
});
