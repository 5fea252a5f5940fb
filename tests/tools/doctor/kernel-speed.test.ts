import { expect, test } from "bun:test";
import { kernelSpeedFindings } from "../../../src/tools/doctor/kernel-speed.ts";

const lines = (kernels) =>
  kernelSpeedFindings({ device: "Vulkan0", model: "a.gguf", ...kernels }).map(
    ({ subject, found }) => `${subject}: ${found}`,
  );

test("each kernel's speed is given as a share of the limit that bounds it", () => {
  const prompt = (rows, seconds, speedUp) => ({
    ...{ kernel: "denseProducts", tokens: [129, 129], shape: { type: "q4_K", width: 256, rows, experts: 1 } },
    ...{ work: { limit: "matrices", amount: 80e12 }, seconds, speedUp },
  });
  const verdicts = [
    { kernel: "expertProducts", tokens: [1, 1], work: { limit: "memory", amount: 360e9 }, seconds: 2, speedUp: 1.1 },
    { kernel: "expertProducts", tokens: [2, 2], seconds: 2, speedUp: 1.1 },
    prompt(256, 1, 3),
    prompt(512, 3, 1),
  ];
  expect(lines({ limits: { memory: 240e9, matrices: 50e12 }, verdicts })).toEqual([
    "kernels on Vulkan0: for a.gguf; the device reads 240 GB/s and multiplies at 50 TFLOP/s",
    "  expert products, one token: 180 GB/s, 75% of the limit, 1.10 times llama.cpp's speed",
    "  dense products, prompts, q4_K: 40 TFLOP/s, 80% of the limit, 1.50 times llama.cpp's speed",
  ]);
});

test("kernels that were only checked come with the way to time them", () => {
  expect(lines({ verdicts: [{ kernel: "attention" }] })).toEqual([
    "kernels on Vulkan0: not timed for a.gguf: engine warm does that",
  ]);
});
