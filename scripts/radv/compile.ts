// Has the first Vulkan device compile a set of cases: compile.ts RUNTIME reported|default
import { Core } from "../../src/runtime/core/core.ts";
import { Kernels } from "../../src/runtime/kernels/kernels.ts";
import { CASE_MARK, defaultCases, reportedCases } from "./cases.ts";

const [, , runtime = "", set] = process.argv;
const core = new Core(runtime);
core.loadBackend("libggml-vulkan.so");
console.error(core.devices().map(({ description }) => description));
const kernels = new Kernels(core.folder);
for (const { label, operation, selection } of set === "reported" ? reportedCases() : defaultCases()) {
  if (label) console.error(CASE_MARK + label);
  kernels.run("Vulkan0", [selection], operation);
}
