import { accessSync, constants, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { bySystem } from "./platform.ts";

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
}

/** Gives nothing on Windows, where one driver package provides all of this and there are no such files to read. */
export const amdGpus = bySystem<(root?: string) => AmdGpus | undefined>({ linux: onLinux, windows: () => undefined });

function onLinux(root = "/"): AmdGpus {
  const list = (folder: string) => (existsSync(join(root, folder)) ? readdirSync(join(root, folder)) : []);
  const read = (path: string) =>
    may(join(root, path), constants.R_OK) ? readFileSync(join(root, path), "latin1") : "";
  const pci = (address: string, file: string) => read(`sys/bus/pci/devices/${address}/${file}`).trim();
  const gpus = list("sys/bus/pci/devices").filter(
    (each) => pci(each, "vendor") === AMD && pci(each, "class").startsWith("0x03"),
  );
  const files = [
    ...list("dev/dri").flatMap((name) => (name.startsWith("renderD") ? `/dev/dri/${name}` : [])),
    "/dev/kfd",
  ];
  return {
    ids: gpus.map((address) => `1002:${pci(address, "device").slice(2)}`),
    driven: existsSync(join(root, "sys/module/amdgpu")),
    files: files
      .filter((path) => existsSync(join(root, path)))
      .map((path) => ({ path, open: may(join(root, path), constants.R_OK | constants.W_OK) })),
    mesa: RADV.map((path) => read(path).match(/Mesa (\d+\.\d+\.\d+)/)?.[1]).find(Boolean),
    lockupTimeout: read("sys/module/amdgpu/parameters/lockup_timeout").trim(),
  };
}

function may(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}
