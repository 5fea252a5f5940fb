import { expect, test } from "bun:test";
import { ChildLost } from "../../../../src/common/ipc/calls.ts";
import { type Kernel, NO_KERNELS } from "../../../../src/runtime/kernels/selection.ts";
import type { Probe } from "../../../../src/runtime/probes/kernels/probes.ts";
import { type Prober, runProbes } from "../../../../src/runtime/probes/kernels/run-probes.ts";

const probe = (kernel: Kernel): Probe => ({ kernel, ours: NO_KERNELS, theirs: NO_KERNELS, checks: [], timed: [] });
const PROBES = (["attention", "promptAttention", "hadamard"] as const).map(probe);

/** A double of the probing process, in which attention fails with `error`, or hangs until it is killed. */
function startDouble(error?: Error): Prober {
  const ended = Promise.withResolvers<never>();
  ended.promise.catch(() => {});
  return {
    async compare({ kernel }) {
      if (kernel !== "attention") return Promise.race([ended.promise, { speedUp: 2 }]);
      return error ? Promise.reject(error) : ended.promise;
    },
    kill: async (cause = "it was killed") => ended.reject(new ChildLost(cause)),
  };
}

test("a kernel that hangs is ruled out with what builds on it, and the others get a new process", async () => {
  expect((await runProbes(PROBES, () => startDouble(), 0.01)).evidence).toEqual({
    measurements: [
      { kernel: "attention", fault: "its trial failed: it made no progress for 0.01 s" },
      { kernel: "hadamard", speedUp: 2 },
    ],
    lost: true,
  });
});

test("a hang is conclusive only the second time", async () => {
  const first = await runProbes(PROBES, () => startDouble(), 0.01);
  const second = await runProbes(PROBES, () => startDouble(), 0.01, first.evidence);
  expect([first.result, second.result]).toEqual(["inconclusive", "fail"]);
});

test("an error that may pass is inconclusive however often it happens", async () => {
  const start = () => startDouble(new Error("Vulkan0 is out of memory"));
  const verdict = await runProbes(PROBES, start, 60, { measurements: [], lost: true });
  expect(verdict.result).toBe("inconclusive");
  expect(verdict.evidence.measurements[0].fault).toContain("out of memory");
});

test.each([
  [{ speedUp: 0.5, busy: true }, "inconclusive"],
  [{ speedUp: 0.5 }, "pass"],
  [{ fault: "its result differs" }, "fail"],
])("the finding %j gives the result %s", async (finding, result) => {
  const prober: Prober = { compare: async () => finding, kill: async () => {} };
  expect((await runProbes(PROBES, () => prober, 60)).result).toBe(result);
});

test("one unsteady timing is taken again, and the steady one counts", async () => {
  const findings = [{ speedUp: 0.5, busy: true }];
  const prober: Prober = { compare: async () => findings.shift() ?? { speedUp: 2 }, kill: async () => {} };
  const { result, evidence } = await runProbes(PROBES, () => prober, 60);
  expect([result, evidence.measurements[0]]).toEqual(["pass", { kernel: "attention", speedUp: 2 }]);
});
