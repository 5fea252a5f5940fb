// What Linux says of an AMD GPU's memory. Each function reads `/proc` and `/sys` under `root`.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "../support/units.ts";
import { listOrEmpty, readOrEmpty } from "./proc-files.ts";

export const PAGE_BYTES = 4096;

/** An AMD GPU's two heaps. An integrated one's VRAM is carved out of RAM at boot, and its GTT is ordinary RAM. */
export interface AmdMemory {
  vramFree: number;
  /** Only Linux has a GTT. */
  gtt?: Gtt;
}

export interface Gtt {
  total: number;
  free: number;
  /** Whether it is larger than the VRAM. The kernel then gives ROCm the GTT alone, and otherwise the VRAM alone. */
  exceedsVram: boolean;
  /** The kernel parameter that sets its size. */
  parameter: string;
}

/** The lines of `/proc/meminfo` that together count each page at most once. */
const ACCOUNTED = "MemFree Active Inactive Unevictable Slab PageTables SecPageTables VmallocUsed Percpu Hugetlb";

/** Drivers take about this much RAM that no line of `/proc/meminfo` counts. */
const DRIVERS_BYTES = 512 * MiB;

/** With several cards, the one with the least free VRAM is taken to be the integrated one. */
export function amdMemory(root: string): AmdMemory | undefined {
  const parameter = `${ttmModule(root)}.pages_limit`;
  const all = cardsOf(root).map((value) => {
    const [vram, total] = [value("vram_total"), value("gtt_total")];
    const gtt = { total, free: total - value("gtt_used"), exceedsVram: total > vram, parameter };
    return { vramFree: vram - value("vram_used"), gtt };
  });
  return all.sort((a, b) => a.vramFree - b.vramFree)[0];
}

/**
 * The RAM that GPUs have freed and that the kernel keeps in a pool for them, also after their process has ended.
 * `MemAvailable` leaves it out, though any program that needs it gets it.
 */
export function pooledBytes(root: string, meminfo: (name: string) => number | undefined): number {
  // The driver that AMD ships has a pool of its own, which the kernel's figure does not cover.
  const reported = ttmModule(root) === "ttm" ? meminfo("GPUReclaim") : undefined;
  const cards = cardsOf(root);
  if (reported !== undefined || cards.length === 0) return reported ?? 0;

  // Older kernels show the pool to root alone. It is the RAM that nothing else accounts for.
  const compressedSwap = PAGE_BYTES * Number(/^nr_zspages (\d+)/m.exec(readOrEmpty(root, "proc/vmstat"))?.[1] ?? 0);
  const known = [
    ...ACCOUNTED.split(" ").map((name) => meminfo(name) ?? 0),
    ...cards.map((value) => value("gtt_used")),
    compressedSwap,
    DRIVERS_BYTES,
  ];
  const rest = known.reduce((left, bytes) => left - bytes, meminfo("MemTotal") ?? 0);
  return Math.max(0, Math.min(rest, ttmBytes(root, "page_pool_size")));
}

/** A limit of the kernel's memory manager for GPUs, or 0 if that is not loaded. */
export function ttmBytes(root: string, parameter: "pages_limit" | "page_pool_size"): number {
  return PAGE_BYTES * Number(readOrEmpty(root, "sys/module", ttmModule(root), "parameters", parameter));
}

/** The driver that AMD ships with ROCm brings its own copy of the memory manager, and ignores the kernel's. */
function ttmModule(root: string): string {
  return existsSync(join(root, "sys/module/amdttm")) ? "amdttm" : "ttm";
}

/** For each AMD GPU, a function that reads one of its memory's figures. */
function cardsOf(root: string): ((name: string) => number)[] {
  return listOrEmpty(root, "sys/class/drm")
    .filter((card) => /^card\d+$/.test(card))
    .map((card) => (name: string) => Number(readOrEmpty(root, "sys/class/drm", card, "device", `mem_info_${name}`)))
    .filter((value) => value("gtt_total") > 0);
}
