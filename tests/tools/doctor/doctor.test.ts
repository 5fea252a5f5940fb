import { expect, test } from "bun:test";
import { join } from "node:path";
import { GiB } from "../../../src/common/support/units.ts";
import { amdGpus } from "../../../src/common/system/amdgpu.ts";
import { hostMemory } from "../../../src/common/system/memory.ts";
import { driverFindings } from "../../../src/tools/doctor/doctor.ts";
import { machineWith } from "../../backend/double.ts";
import { scratchFolder } from "../../support/scratch.ts";

const GPU = "sys/bus/pci/devices/0000:c5:00.0";
const SOUND = {
  [`${GPU}/vendor`]: "0x1002\n",
  [`${GPU}/class`]: "0x038000\n",
  [`${GPU}/device`]: "0x1586\n",
  "sys/module/amdgpu/parameters/lockup_timeout": "\n",
  "dev/dri/renderD128": "",
  "dev/kfd": "",
  "usr/lib64/libvulkan_radeon.so": "\0Mesa 25.2.3\0",
};

async function findingsOf(files: Record<string, string | undefined>, gttTotal = 110 * GiB) {
  const root = scratchFolder();
  const memory = {
    "proc/meminfo": `MemTotal: ${120 * 2 ** 20} kB`,
    "sys/class/drm/card0/device/mem_info_vram_total": `${GiB}`,
    "sys/class/drm/card0/device/mem_info_gtt_total": `${gttTotal}`,
    "sys/module/ttm/parameters/pages_limit": `${gttTotal / 4096}`,
  };
  for (const [path, text] of Object.entries({ ...memory, ...files })) {
    if (text !== undefined) await Bun.write(join(root, path), text);
  }
  const findings = driverFindings(amdGpus(root), hostMemory(root));
  expect(findings[0].found).toBe("1002:1586");
  return findings;
}

async function problemsOf(...machine: Parameters<typeof findingsOf>) {
  return (await findingsOf(...machine)).flatMap(({ subject, wayOut }) => (wayOut ? `${subject}: ${wayOut}` : []));
}

test("a sound machine has no problem", async () => expect(await problemsOf(SOUND)).toEqual([]));

test.each([
  [{ "dev/kfd": undefined }, "--device /dev/kfd"],
  [{ "sys/module/amdgpu/parameters/lockup_timeout": undefined }, "amdgpu: install"],
  [{ "usr/lib64/libvulkan_radeon.so": "Mesa 22.3.6" }, "24.1.0 or later"],
  [{ "usr/lib64/libvulkan_radeon.so": undefined }, "Mesa (RADV): install"],
])("%j has its way out", async (change, way) => {
  expect(await problemsOf({ ...SOUND, ...change })).toEqual([expect.stringContaining(way)]);
});

test("the default GTT gets the kernel parameter for nine tenths of the RAM", async () => {
  expect(await problemsOf(SOUND, 60 * GiB)).toEqual([expect.stringContaining("ttm.pages_limit=28311552")]);
});

test("under AMD's own driver the parameter is amdttm's", async () => {
  const files = { ...SOUND, "sys/module/amdttm/parameters/pages_limit": `${15 * 2 ** 20}` };
  expect(await problemsOf(files, 60 * GiB)).toEqual([expect.stringContaining(" amdttm.pages_limit=28311552")]);
});

test.each([
  { "proc/cmdline": "quiet amdgpu.gttsize=112640\n" },
  { "etc/modprobe.d/gpu.conf": "# options amdgpu gttsize=1\noptions amdgpu noretry=0 gttsize=112640\n" },
])("a GTT that %j sizes is a problem only if the other limit differs", async (option) => {
  expect(await problemsOf({ ...SOUND, ...option })).toEqual([]);
  const half = { "sys/module/ttm/parameters/pages_limit": `${15 * 2 ** 20}` };
  expect(await problemsOf({ ...SOUND, ...option, ...half })).toEqual([
    expect.stringMatching(/^amdgpu.gttsize: .* ttm.pages_limit=28835840$/),
  ]);
});

test("the IOMMU's cost is stated with the price of turning it off, and is no problem", async () => {
  const findings = await findingsOf({ ...SOUND, "sys/class/iommu/ivhd0/uevent": "" });
  expect(findings).toContainEqual({ subject: "IOMMU", found: expect.stringMatching(/amd_iommu=off.*stops the NPU/) });
});

test("the report says why a runtime's device is absent, and exits with 1", async () => {
  const machine = await machineWith("hrx");
  const { stdout, code } = await machine.run(["doctor"], { DOUBLE_FAULT: "absent" });
  expect(stdout).toMatch(/runtime hrx-double +llama\.cpp test/);
  expect(stdout).toContain("hrx: HRX finds no device");
  expect(stdout).toContain("HSA: set IREE_HAL_AMDGPU_LIBHSA_PATH");
  expect(code).toBe(1);
});
