import { expect, test } from "bun:test";
import { join } from "node:path";
import { GiB } from "../../../src/common/support/units.ts";
import { amdGpus } from "../../../src/common/system/amdgpu.ts";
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

async function problemsOf(files: Record<string, string | undefined>, gttTotal = 110 * GiB) {
  const root = scratchFolder();
  for (const [path, text] of Object.entries(files)) if (text !== undefined) await Bun.write(join(root, path), text);
  const host = { total: 120 * GiB, available: 100 * GiB, amd: { vramFree: GiB, gttTotal } };
  const findings = driverFindings(amdGpus(root), host);
  expect(findings[0].found).toBe("1002:1586");
  return findings.flatMap(({ subject, wayOut }) => (wayOut ? `${subject}: ${wayOut}` : []));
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

test("the report says why a runtime's device is absent, and exits with 1", async () => {
  const machine = await machineWith("hrx");
  const { stdout, code } = await machine.run(["doctor"], { DOUBLE_FAULT: "absent" });
  expect(stdout).toMatch(/runtime hrx-double +llama\.cpp test/);
  expect(stdout).toContain("hrx: HRX finds no device");
  expect(stdout).toContain("HSA: set IREE_HAL_AMDGPU_LIBHSA_PATH");
  expect(code).toBe(1);
});
