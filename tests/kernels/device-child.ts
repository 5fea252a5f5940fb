// Computes operations for a test, whose own process must load no runtime: device-child.ts RUNTIME < PAIRS
import { Core } from "../../src/runtime/core/core.ts";
import { Kernels } from "../../src/runtime/kernels/kernels.ts";
import { type Operation, relativeError } from "../../src/runtime/kernels/operations.ts";
import type { Selection } from "../../src/runtime/kernels/selection.ts";

export interface Computation {
  device: "CPU" | "Vulkan0";
  selection: Selection;
  operation: Operation;
}

const core = new Core(process.argv[2]);
core.loadCpu();
core.loadBackend("libggml-vulkan.so");
const kernels = new Kernels(core.folder);

const pairs: [Computation, Computation][] = await Bun.stdin.json();
for (const pair of pairs) {
  const [actual, expected] = pair.flatMap(({ device, selection, operation }) =>
    kernels.run(device, [selection], { threads: 1, ...operation }),
  );
  console.log(actual && expected ? String(relativeError(actual.values, expected.values)) : "unsupported");
}
