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
  expect(await runProbes(PROBES, () => startDouble(), 0.01)).toEqual({
    verdicts: [
      { kernel: "attention", fault: "its trial failed: it took more than 0.01 s" },
      { kernel: "hadamard", speedUp: 2 },
    ],
    lasting: true,
    lost: true,
  });
});

test("an error that may pass gives verdicts for this start only", async () => {
  const probed = await runProbes(PROBES, () => startDouble(new Error("Vulkan0 is out of memory")), 60);
  expect(probed.lasting).toBe(false);
  expect(probed.verdicts[0].fault).toContain("out of memory");
});

test("so does a busy device", async () => {
  const busy: Prober = { compare: async () => ({ speedUp: 0.5, busy: true }), kill: async () => {} };
  expect((await runProbes(PROBES, () => busy, 60)).lasting).toBe(false);
});
