import { accessSync, constants, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../support/attempt.ts";
import { MiB } from "../support/units.ts";
import { ttmBytes } from "./amd-memory.ts";
import { bySystem } from "./platform.ts";
import { listOrEmpty, readOrEmpty } from "./proc-files.ts";

const AMD = "0x1002";

/** The folders in which distributions keep Mesa's Vulkan driver for AMD. */
const RADV = ["usr/lib/x86_64-linux-gnu", "usr/lib64", "usr/lib"].map((folder) => `${folder}/libvulkan_radeon.so`);

/** What Linux says of its AMD GPUs and their drivers. */
export interface AmdGpus {
  /** The PCI id of each. */
  ids: string[];
  /** Whether the kernel's amdgpu driver is loaded. */
  driven: boolean;
  /** The device files, and whether this user may open each. One that is missing is not listed. */
  files: { path: string; open: boolean }[];
  /** Mesa's version. It is absent if the RADV driver is not installed. */
  mesa?: string;
  /** The module's parameter, in milliseconds for each queue. Empty for the kernel's default. */
  lockupTimeout: string;
  /** The bytes that `amdgpu.gttsize` asks for, if it is set. */
  gttSize?: number;
  /** The bytes that the kernel's memory manager lets all GPUs hold in RAM. */
  pagesLimit: number;
  iommu: boolean;
}

/** Gives nothing on Windows, where one driver package provides all of this and there are no such files to read. */
export const amdGpus = bySystem<(root?: string) => AmdGpus | undefined>({ linux: onLinux, windows: () => undefined });

function onLinux(root = "/"): AmdGpus {
  const pci = (address: string, file: string) => readOrEmpty(root, "sys/bus/pci/devices", address, file).trim();
  const gpus = listOrEmpty(root, "sys/bus/pci/devices").filter(
    (each) => pci(each, "vendor") === AMD && pci(each, "class").startsWith("0x03"),
  );
  const renderers = listOrEmpty(root, "dev/dri").filter((name) => name.startsWith("renderD"));
  const files = [...renderers.map((name) => `/dev/dri/${name}`), "/dev/kfd"];
  const mesaIn = (path: string) =>
    attempt(() => readFileSync(join(root, path), "latin1"))?.match(/Mesa (\d+\.\d+\.\d+)/)?.[1];
  return {
    ids: gpus.map((address) => `1002:${pci(address, "device").slice(2)}`),
    driven: existsSync(join(root, "sys/module/amdgpu")),
    files: files
      .filter((path) => existsSync(join(root, path)))
      .map((path) => ({ path, open: mayOpen(join(root, path)) })),
    mesa: RADV.map(mesaIn).find(Boolean),
    lockupTimeout: readOrEmpty(root, "sys/module/amdgpu/parameters/lockup_timeout").trim(),
    gttSize: gttSizeOption(root),
    pagesLimit: ttmBytes(root, "pages_limit"),
    iommu: listOrEmpty(root, "sys/class/iommu").length > 0,
  };
}

/** Only root may read the module's own copy of this option, so it is read from the places that set it. */
function gttSizeOption(root: string): number | undefined {
  const files = listOrEmpty(root, "etc/modprobe.d").filter((name) => name.endsWith(".conf"));
  const options = files.map((name) => readOrEmpty(root, "etc/modprobe.d", name)).join("\n");
  const [, mebibytes] =
    /\bamdgpu\.gttsize=(\d+)/.exec(readOrEmpty(root, "proc/cmdline")) ??
    /^\s*options\s+amdgpu\s.*\bgttsize=(\d+)/m.exec(options) ??
    [];
  return mebibytes === undefined ? undefined : MiB * Number(mebibytes);
}

function mayOpen(path: string): boolean {
  try {
    accessSync(path, constants.R_OK | constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
