import { basename } from "node:path";
import type { NativeDevice } from "../runtime/core/core.ts";
import type { MemoryUse } from "../runtime/memory/memory.ts";
import { DoesNotFit } from "../support/errors.ts";
import { formatBytes, MiB } from "../support/units.ts";
import type { HostMemory } from "./host-memory.ts";

/** What a model takes from one pool of memory: a device's, or `RAM`. */
export interface Need {
  pool: string;
  bytes: number;
  free: number;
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
  devices: NativeDevice[];
  host: HostMemory;
  /** The RAM cache, where the user has sized it. */
  reservedRam: number;
}

export const RAM = "RAM";

/** llama.cpp pads a context to a multiple of this. */
const CONTEXT_STEP = 256;

/** A context of our own choosing leaves this much of each pool to the driver and to other programs. */
const HEADROOM = 768 * MiB;

/** The largest context from `least` to `wanted` that fits. Throws `DoesNotFit` if there is none. */
export function fitContext(question: FitQuestion): MemoryPlan {
  const planAt = (contextSize: number): MemoryPlan => {
    const uses = question.usesAt(contextSize);
    return { contextSize, uses, needs: needsOf(uses, question) };
  };
  const comfortable = ({ needs }: MemoryPlan) => needs.every(({ bytes, free }) => bytes + HEADROOM <= free);

  const largest = planAt(question.wanted);
  if (comfortable(largest)) return largest;
  let best = question.least === question.wanted ? largest : planAt(question.least);
  const short = best.needs.find(({ bytes, free }) => bytes > free);
  if (short) throw refusal(question, best, short);

  for (let tooLarge = question.wanted; tooLarge - best.contextSize >= 2 * CONTEXT_STEP; ) {
    const plan = planAt(CONTEXT_STEP * Math.round((best.contextSize + tooLarge) / 2 / CONTEXT_STEP));
    if (comfortable(plan)) best = plan;
    else tooLarge = plan.contextSize;
  }
  return best;
}

function needsOf(uses: MemoryUse[], { devices, host, reservedRam }: FitQuestion): Need[] {
  const bytesOn = (name: string) =>
    uses.reduce((sum, use) => (use.device === name ? sum + use.weights + use.kv + use.scratch : sum), 0);
  const own = devices.filter(({ kind, name }) => (kind === "gpu" || kind === "integrated") && bytesOn(name) > 0);
  // An integrated GPU's memory is the host's, but for its carve-out, so the same bytes must fit in both.
  const borrowed = own
    .filter(({ kind }) => kind === "integrated")
    .reduce((sum, { name }) => sum + Math.max(0, bytesOn(name) - (host.amd?.vramFree ?? 0)), 0);
  const hostNames = new Set(uses.map(({ device }) => device).filter((name) => !own.some((each) => each.name === name)));
  const onHost = [...hostNames].reduce((sum, name) => sum + bytesOn(name), 0);
  return [
    ...own.map(({ name, freeBytes }) => ({ pool: name, bytes: bytesOn(name), free: freeBytes })),
    { pool: RAM, bytes: onHost + borrowed + reservedRam, free: host.available },
  ];
}

function refusal({ path, devices, host, reservedRam }: FitQuestion, plan: MemoryPlan, short: Need): DoesNotFit {
  const device = devices.find(({ name }) => name === short.pool);
  const kv = plan.uses.reduce((sum, use) => sum + use.kv, 0);
  const ramSuffices = plan.needs.every(({ pool, bytes, free }) => pool !== RAM || bytes <= free);
  const ways = [
    short.bytes - kv < short.free ? "lower --ctx-size or use --cache-type-k q8_0" : "use a smaller quantization",
    !device && reservedRam > 0 && "lower --cache-ram",
    device?.kind === "gpu" && "keep some layers on the CPU with --n-gpu-layers",
    device?.kind === "integrated" &&
      host.amd &&
      ramSuffices &&
      `raise the GTT limit of ${formatBytes(host.amd.gttTotal)}, which caps the RAM that the GPU may use, with the kernel parameter ttm.pages_limit`,
  ];
  const need = `needs ${formatBytes(short.bytes)} of ${short.pool} at --ctx-size ${plan.contextSize}`;
  return new DoesNotFit(
    `${basename(path)} ${need} and ${formatBytes(short.free)} is free: ${ways.filter(Boolean).join(", or ")}`,
    short.bytes > (device?.totalBytes ?? host.total),
  );
}
