import { basename } from "node:path";
import type { DeviceProfile } from "../common/inference/profile.ts";
import { DoesNotFit } from "../common/support/errors.ts";
import { formatBytes, MiB } from "../common/support/units.ts";
import type { HostMemory } from "../common/system/memory.ts";
import type { NativeDevice } from "../runtime/core/core.ts";
import type { MemoryUse } from "../runtime/memory/memory.ts";

/** What a model takes from one pool of memory: a device's, or `RAM`. */
export interface Need {
  pool: string;
  bytes: number;
  free: number;
  /** How much of the KV cache lies in this pool, or would once it grows. */
  kv: number;
}

/** A device as a backend really uses its memory. */
export interface MemoryDevice extends NativeDevice {
  /** The bytes that an integrated GPU can take before it borrows the host's RAM. */
  carveOut?: number;
}

export interface MemoryPlan {
  contextSize: number;
  needs: Need[];
  uses: MemoryUse[];
}

export interface FitQuestion {
  path: string;
  /** The context to take if it fits, and the least to settle for. */
  wanted: number;
  least: number;
  usesAt(contextSize: number): MemoryUse[];
  devices: MemoryDevice[];
  host: HostMemory;
  /** The RAM cache, where the user has sized it. */
  reservedRam: number;
}

export const RAM = "RAM";

/** llama.cpp pads a context to a multiple of this. */
export const CONTEXT_STEP = 256;

/** A context of our own choosing leaves this much of each pool to the driver and to other programs. */
const HEADROOM = 768 * MiB;

/** The refusal of a model that no shorter context and no other use of this machine's memory would make fit. */
export class WeightsDoNotFit extends DoesNotFit {}

/** The largest context from `least` to `wanted` that fits. Throws `DoesNotFit` if there is none. */
export function fitContext(question: FitQuestion): MemoryPlan {
  const largest = planAt(question, question.wanted);
  if (isComfortable(largest)) return largest;
  const least = question.least === question.wanted ? largest : planAt(question, question.least);
  const short = least.needs.find(({ bytes, free }) => bytes > free);
  if (short) throw refusal(question, least, short);
  return grown(question, least, question.wanted, HEADROOM);
}

/** Whether a plan leaves enough to the driver and to other programs for something optional to be in it. */
export function isComfortable(plan: MemoryPlan): boolean {
  return leaves(plan, HEADROOM);
}

/** How much more a plan could take of a pool and still be comfortable. */
export function comfortableRoom({ bytes, free }: Need): number {
  return free - bytes - HEADROOM;
}

/** The memory that a model can have on a device. For the CPU, ggml reports all of the RAM as free. */
export function freeOn(device: NativeDevice, host: HostMemory): number {
  return hasOwnPool(device) ? device.freeBytes : host.available;
}

/**
 * Corrects what a backend says of an integrated GPU. HRX and some ROCm builds call it a card, and HRX calls all its
 * memory free.
 */
export function asItUsesMemory(device: NativeDevice, profile: DeviceProfile, host: HostMemory): MemoryDevice {
  const { registry, cards, usesOneHeap } = profile;
  const { vramFree = 0, gtt } = host.amd ?? {};
  const isOwn = device.registry === registry;
  const poses = isOwn && cards !== undefined && !new RegExp(cards, "i").test(device.description);
  if (device.kind !== "integrated" && !poses) return device;

  const within = (free: number, carveOut: number): MemoryDevice => ({
    ...device,
    kind: "integrated",
    freeBytes: Math.min(device.freeBytes, free),
    carveOut,
  });
  if (isOwn && usesOneHeap && gtt) return gtt.exceedsVram ? within(gtt.free, 0) : within(vramFree, vramFree);
  return within(poses ? host.available + vramFree : Infinity, vramFree);
}

/** The plan with a KV cache of `contextSize` cells, if that is larger, from the size of the one that was measured. */
export function withKvFor(plan: MemoryPlan, contextSize: number): MemoryPlan {
  const growth = contextSize / plan.contextSize;
  if (growth <= 1) return plan;
  const scaled = (kv: number) => Math.ceil(kv * growth);
  return {
    contextSize,
    uses: plan.uses.map((use) => ({ ...use, kv: scaled(use.kv) })),
    needs: plan.needs.map((need) => ({ ...need, bytes: need.bytes - need.kv + scaled(need.kv), kv: scaled(need.kv) })),
  };
}

export function totalOf(uses: MemoryUse[], part: "kv" | "weights"): number {
  return uses.reduce((sum, use) => sum + use[part], 0);
}

function hasOwnPool({ kind }: NativeDevice): boolean {
  return kind === "gpu" || kind === "integrated";
}

export function planAt(question: FitQuestion, contextSize: number): MemoryPlan {
  const uses = question.usesAt(contextSize);
  return { contextSize, uses, needs: needsOf(uses, question) };
}

function leaves({ needs }: MemoryPlan, headroom: number): boolean {
  return needs.every(({ bytes, free }) => bytes + headroom <= free);
}

/** The plan of the largest context below `limit` that leaves the headroom, or else `smallest`. */
function grown(question: FitQuestion, smallest: MemoryPlan, limit: number, headroom: number): MemoryPlan {
  let best = smallest;
  for (let tooLarge = limit; tooLarge - best.contextSize >= 2 * CONTEXT_STEP; ) {
    const plan = planAt(question, CONTEXT_STEP * Math.round((best.contextSize + tooLarge) / 2 / CONTEXT_STEP));
    if (leaves(plan, headroom)) best = plan;
    else tooLarge = plan.contextSize;
  }
  return best;
}

/** A context to advise. It leaves some room, since free memory will have moved by the time that the user tries it. */
function contextThatFits(question: FitQuestion): number | undefined {
  const smallest = planAt(question, CONTEXT_STEP);
  if (!leaves(smallest, 0)) return undefined;
  const spare = Math.min(...smallest.needs.map(({ bytes, free }) => free - bytes));
  return grown(question, smallest, question.least, Math.min(HEADROOM, spare / 4)).contextSize;
}

function needsOf(uses: MemoryUse[], { devices, host, reservedRam }: FitQuestion): Need[] {
  const bytesOf = (some: MemoryUse[]) => some.reduce((sum, use) => sum + use.weights + use.kv + use.scratch, 0);
  const on = ({ name }: MemoryDevice) => uses.filter(({ device }) => device === name);
  const own = devices.filter((device) => hasOwnPool(device) && bytesOf(on(device)) > 0);
  // Beyond its carve-out, an integrated GPU's memory is the host's RAM, so those bytes must fit in both pools.
  const borrowers = own.filter(({ kind, carveOut = 0, freeBytes }) => kind === "integrated" && carveOut < freeBytes);
  const borrowed = borrowers.reduce((sum, each) => sum + Math.max(0, bytesOf(on(each)) - (each.carveOut ?? 0)), 0);
  const onHost = uses.filter(({ device }) => !own.some(({ name }) => name === device));
  const ram = {
    pool: RAM,
    bytes: bytesOf(onHost) + borrowed + reservedRam,
    free: host.available,
    kv: totalOf([...onHost, ...borrowers.flatMap(on)], "kv"),
  };
  const needOn = (device: MemoryDevice) => ({
    pool: device.name,
    bytes: bytesOf(on(device)),
    free: device.freeBytes,
    kv: totalOf(on(device), "kv"),
  });
  return [...own.map(needOn), ram];
}

function refusal(question: FitQuestion, plan: MemoryPlan, short: Need): DoesNotFit {
  const { path, devices, host, reservedRam } = question;
  const fitting = contextThatFits(question);
  const device = devices.find(({ name }) => name === short.pool);
  const gtt = host.amd?.gtt;
  const ramSuffices = plan.needs.every(({ pool, bytes, free }) => pool !== RAM || bytes <= free);
  const limitedByGtt = device?.kind === "integrated" && gtt !== undefined && ramSuffices;
  const ways = [
    fitting ? `lower --ctx-size to ${fitting} or use --cache-type-k q8_0` : "use a smaller quantization",
    !device && reservedRam > 0 && "lower --cache-ram",
    device?.kind === "gpu" && "keep some layers on the CPU with --n-gpu-layers",
    limitedByGtt &&
      `raise the GTT limit of ${formatBytes(gtt.total)}, which caps the RAM that the GPU may use, with the kernel parameter ${gtt.parameter}`,
  ];
  const need = `needs ${formatBytes(short.bytes)} of ${short.pool} at --ctx-size ${plan.contextSize}`;
  const spareRam = plan.needs.reduce((sum, { pool, bytes, free }) => sum + (pool === RAM ? free - bytes : 0), 0);
  const obtainable = device ? (device.kind === "gpu" ? spareRam : 0) : reservedRam;
  const hasOtherWay = fitting || limitedByGtt || short.bytes <= short.free + obtainable;
  return new (hasOtherWay ? DoesNotFit : WeightsDoNotFit)(
    `${basename(path)} ${need} and ${formatBytes(short.free)} is free: ${ways.filter(Boolean).join(", or ")}`,
    short.bytes > (device?.totalBytes ?? host.total),
  );
}
