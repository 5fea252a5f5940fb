// Finds what keeps a machine's GPU from working, and says how to fix each problem.

import { formatBytes } from "../../common/support/units.ts";
import { PAGE_BYTES } from "../../common/system/amd-memory.ts";
import type { AmdGpus } from "../../common/system/amdgpu.ts";
import type { HostMemory } from "../../common/system/memory.ts";
import { libraryIn, type Runtime } from "../../runtime/manifest.ts";
import type { RouteStatus } from "../../server/placement/survey.ts";
import { environmentOf } from "../../server/routing/environment.ts";
import { PROFILES } from "../../server/routing/profiles.ts";

export interface Finding {
  subject: string;
  found: string;
  /** How to fix it, if something is wrong. */
  wayOut?: string;
}

/** The first Mesa whose RADV knows Strix Halo's gfx1151. */
const LEAST_MESA = "24.1.0";

/** The share of RAM that we advise giving to the GPU as its GTT. Linux's default is half. */
const GTT_SHARE = 0.9;

/** The IOMMU is no fault, since turning it off has a price too. So its cost is stated, and no fix is offered. */
const IOMMU_ON =
  "on: amd_iommu=off is reported to be about 5% faster, but stops the NPU and lets devices reach all RAM";

const finding = (subject: string, found: string, wayOut?: string | false): Finding => ({
  subject,
  found,
  ...(wayOut && { wayOut }),
});

export function driverFindings(gpus: AmdGpus, host: HostMemory): Finding[] {
  const { ids, driven, files, mesa, lockupTimeout, iommu } = gpus;
  if (ids.length === 0) return [finding("AMD GPU", "none")];
  const old = mesa !== undefined && Bun.semver.order(mesa, LEAST_MESA) < 0;
  const missing = ["/dev/dri/renderD", "/dev/kfd"].filter((start) => !files.some(({ path }) => path.startsWith(start)));
  return [
    finding("AMD GPU", ids.join(", ")),
    finding(
      "amdgpu",
      driven ? "loaded" : "not loaded",
      !driven && "install a recent kernel and its AMD firmware, and boot without nomodeset",
    ),
    ...files.map(({ path, open }) =>
      finding(
        path,
        open ? "may be opened" : "may not be opened",
        !open && "run sudo usermod -aG render $USER, and log in again",
      ),
    ),
    ...missing.map((path) =>
      finding(path, "missing", "in a container, pass --device /dev/dri and, for HRX and ROCm, --device /dev/kfd"),
    ),
    finding(
      "Mesa (RADV)",
      mesa ?? "not found",
      (!mesa || old) && `install Mesa's Vulkan drivers, ${LEAST_MESA} or later`,
    ),
    ...gttFindings(gpus, host),
    finding("IOMMU", iommu ? IOMMU_ON : "off, so the NPU does not work"),
    finding("lockup timeout", lockupTimeout ? `${lockupTimeout} ms` : "the kernel's default"),
  ];
}

function gttFindings({ gttSize, pagesLimit }: AmdGpus, { total, amd }: HostMemory): Finding[] {
  if (!amd?.gtt) return [];
  const { gtt, vramFree } = amd;
  const limitOf = (bytes: number) => `the kernel parameter ${gtt.parameter}=${Math.floor(bytes / PAGE_BYTES)}`;
  const found = `${formatBytes(gtt.total)} of ${formatBytes(total)} RAM, beside ${formatBytes(vramFree)} of free VRAM`;
  // The advice is only for a GPU with little VRAM. One with plenty, such as a discrete card, hardly needs its GTT.
  const isSmall = gtt.total < 0.6 * total && vramFree < gtt.total / 4;
  const way = `for a model larger than both, boot with ${limitOf(GTT_SHARE * total)}`;
  if (gttSize === undefined) return [finding("GTT", found, isSmall && way)];

  // That option sizes the heap, while the memory manager still swaps out what exceeds its own limit.
  const conflicts = Math.abs(gttSize - pagesLimit) > pagesLimit / 50;
  const wanted = isSmall ? GTT_SHARE * total : Math.max(gttSize, pagesLimit);
  return [
    finding("GTT", found),
    finding(
      "amdgpu.gttsize",
      `${formatBytes(gttSize)}, where ${gtt.parameter} allows ${formatBytes(pagesLimit)}`,
      (conflicts || isSmall) && `the lower limit holds, and this one is deprecated: replace it with ${limitOf(wanted)}`,
    ),
  ];
}

export function runtimeFindings(runtimes: Runtime[], routes: RouteStatus[]): Finding[] {
  const gpus = routes.filter(({ name, devices }) => name !== "cpu" && devices.length > 0);
  return runtimes.flatMap((runtime) => {
    const { name, llamaVersion, capabilities } = runtime.manifest;
    const own = routes.filter((route) => route.runtime === name);
    return [
      finding(`runtime ${name}`, `llama.cpp ${llamaVersion}, with ${capabilities.join(" ")}`),
      ...locationFindings(runtime),
      ...own.map(({ name: route, devices, absent }) => {
        const found = devices.map((each) => `${each.description.trim()}, ${formatBytes(each.totalBytes)}`).join("; ");
        // A runtime may bring backends for GPUs that this machine was never meant to have.
        const matters = gpus.length === 0 || route === name;
        return finding(`  ${route}`, found || (matters ? "absent" : `absent: ${absent}`), matters && absent);
      }),
    ];
  });
}

/** Looks for the libraries that a backend opens by itself. The only one is HSA, for HRX. */
function locationFindings(runtime: Runtime): Finding[] {
  return PROFILES.filter(({ library }) => library && libraryIn(runtime, library)).flatMap((profile) =>
    Object.keys(profile.locations ?? {}).map((variable) => {
      const path = process.env[variable] ?? environmentOf(profile, runtime, false)[variable];
      const there = path !== undefined && Bun.file(path).size > 0;
      return finding(
        "  HSA",
        there ? path : "not found",
        !there && `set ${variable} to TheRock's libhsa-runtime64.so.1`,
      );
    }),
  );
}
