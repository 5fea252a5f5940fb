import { expect, test } from "bun:test";
import { ChildLost } from "../../../../src/common/ipc/calls.ts";
import { type Kernel, NO_KERNELS } from "../../../../src/runtime/kernels/selection.ts";
import type { Probe } from "../../../../src/runtime/probes/kernels/probe.ts";
import { type Prober, runProbes } from "../../../../src/runtime/probes/kernels/run-probes.ts";

const probe = (kernel: Kernel): Probe => ({ kernel, ours: NO_KERNELS, theirs: NO_KERNELS, checks: [], timed: [] });
const PROBES = (["attention", "promptAttention", "hadamard"] as const).map(probe);

const one = (start, seconds = 60) => ({ start, seconds, count: 1 });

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
  expect(
    (
      await runProbes(
        PROBES,
        one(() => startDouble(), 0.01),
      )
    ).evidence,
  ).toEqual({
    measurements: [
      { kernel: "attention", fault: "its trial failed: it made no progress for 0.01 s" },
      { kernel: "hadamard", speedUp: 2 },
    ],
    lost: true,
  });
});

test("a hang is conclusive only the second time", async () => {
  const first = await runProbes(
    PROBES,
    one(() => startDouble(), 0.01),
  );
  const second = await runProbes(
    PROBES,
    one(() => startDouble(), 0.01),
    first.evidence,
  );
  expect([first.result, second.result]).toEqual(["inconclusive", "fail"]);
});

test("an error that may pass is inconclusive however often it happens", async () => {
  const start = () => startDouble(new Error("Vulkan0 is out of memory"));
  const verdict = await runProbes(PROBES, one(start), { measurements: [], lost: true });
  expect(verdict.result).toBe("inconclusive");
  expect(verdict.evidence.measurements[0].fault).toContain("out of memory");
});

test.each([
  [{ speedUp: 0.5, busy: true }, "inconclusive"],
  [{ speedUp: 0.5 }, "pass"],
  [{ fault: "its result differs" }, "fail"],
])("the finding %j gives the result %s", async (finding, result) => {
  const prober: Prober = { compare: async () => finding, kill: async () => {} };
  expect(
    (
      await runProbes(
        PROBES,
        one(() => prober),
      )
    ).result,
  ).toBe(result);
});

test("one unsteady timing is taken again, and the steady one counts", async () => {
  const findings = [{ speedUp: 0.5, busy: true }];
  const prober: Prober = { compare: async () => findings.shift() ?? { speedUp: 2 }, kill: async () => {} };
  const { result, evidence } = await runProbes(
    PROBES,
    one(() => prober),
  );
  expect([result, evidence.measurements[0]]).toEqual(["pass", { kernel: "attention", speedUp: 2 }]);
});

test("checks run side by side, and then timings run one at a time", async () => {
  const busiest = { checks: 0, timed: 0 };
  let running = 0;
  const prober = {
    async compare({ timed }) {
      const phase = timed.length > 0 ? "timed" : "checks";
      busiest[phase] = Math.max(busiest[phase], ++running);
      await Bun.sleep(0);
      running--;
      return phase === "timed" ? { speedUp: 2 } : {};
    },
    limits: async () => ({ memory: 7 }),
    kill: async () => {},
  };
  const probes = PROBES.map((each) => ({ ...each, checks: ["a check"], timed: ["a timing"] }));
  const { evidence } = await runProbes(probes, { start: () => prober, seconds: 60, count: 3 });
  expect(busiest).toEqual({ checks: 3, timed: 1 });
  expect(evidence.limits).toEqual({ memory: 7 });
  expect(evidence.measurements).toEqual(PROBES.map(({ kernel }) => ({ kernel, speedUp: 2 })));
});

test("a probe's checks are shared among the probers, and a fault stands although another check passes after it", async () => {
  const seen = [];
  const prober = {
    async compare({ checks }) {
      seen.push(checks);
      if (checks[0] === "wrong") return { fault: "its result differs" };
      await Bun.sleep(0);
      return {};
    },
    kill: async () => {},
  };
  const probes = [{ ...probe("hadamard"), checks: ["right", "wrong", "needless"] }];
  const { evidence } = await runProbes(probes, { start: () => prober, seconds: 60, count: 2 });
  expect(seen).toEqual([["right"], ["wrong"]]);
  expect(evidence.measurements).toEqual([{ kernel: "hadamard", fault: "its result differs" }]);
});
