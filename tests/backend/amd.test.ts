// The faults and limits that AMD's backends are reported to have, as the double keeps them.
import { describe, expect, test } from "bun:test";
import { totalmem } from "node:os";
import { join } from "node:path";
import { GiB } from "../../src/common/support/units.ts";
import { follow, scratchFolder, spawnEngine, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { childOf, childrenOf, isRunning, killIfThere } from "../support/processes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { machineWith } from "./double.ts";
import { greedy } from "./traffic.ts";

const dense = await syntheticModel("dense");
const auto = ["-m", dense, "-c", "1024", "--warm", "off"];
const onHrx = [...auto, "--device", "hrx"];

describe("the first trial", () => {
  test("runs once for a kind of model", async () => {
    const machine = await machineWith("hrx");
    const tried = async (path: string) => {
      await using server = await machine.serve([...onHrx, "-m", path].slice(2));
      expect(server.log()).toContain("for 4 requests at once");
      return server.log().includes("for the first time");
    };
    expect([await tried(dense), await tried(dense), await tried(await syntheticModel("moe"))]).toEqual([
      true,
      false,
      true,
    ]);
  });

  test("runs again under another driver", async () => {
    const machine = await machineWith("hrx");
    await (await machine.serve(onHrx)).stop();
    // A driver is known by the libraries that a process maps, and nothing else maps this one.
    await using server = await machine.serve(onHrx, { LD_PRELOAD: "libBrokenLocale.so.1" });
    expect(server.log()).toContain("for the first time");
  });

  test("has a device that mixes sequences hold one at a time, and its replies are then the CPU's", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve(onHrx, { DOUBLE_FAULT: "bleed" });
    expect(server.log()).toContain("qwen3 on hrx (runtime hrx-double) mixes up sequences");
    await using cpu = await machine.serve([...auto, "--device", "cpu"]);
    const prompts = ["river stone ".repeat(9), "a market in the hills", "one more prompt"];
    const replies = await Promise.all(prompts.map((prompt) => greedy(server, prompt, 8)));
    for (const [index, prompt] of prompts.entries()) {
      const reference = await greedy(cpu, prompt, 8);
      expectAgreement(stepsOf(replies[index].completion_probabilities), stepsOf(reference.completion_probabilities));
    }
  });

  test("holds a failure of two sequences against a device for that start only", async () => {
    const machine = await machineWith("rocm");
    const logOf = async (env) => {
      await using server = await machine.serve([...auto, "--device", "rocm"], env);
      return server.log();
    };
    expect(await logOf({ DOUBLE_FAULT: "crowded" })).toContain("for 1 requests at once");
    expect(await logOf({})).toContain("for 4 requests at once");
  });

  test("does not keep a device as sound that it could not compare with the CPU", async () => {
    const machine = await machineWith("rocm");
    const flags = ["serve", ...auto, "--device", "rocm", "--port", "0"];
    const env = { ...machine.env, DOUBLE_FAULT: "wrong", DOUBLE_STEP_MS: "100" };
    await using child = spawnEngine(flags, { env });
    const log = follow(child.stderr);
    await until(() => log().includes("for the first time"));
    // The workers that start beside the trial's own are the CPU's.
    const trial = await childOf({ child }, "__worker");
    await until(() => {
      const others = childrenOf(child.pid).filter((pid) => pid !== trial);
      if (!isRunning(trial)) return true;
      for (const pid of others) killIfThere(pid);
    });
    await until(() => /serving|error/.test(log()));
    expect(log()).toContain("the CPU gave no result to compare with");
    const { stderr } = await machine.run(flags, { DOUBLE_FAULT: "wrong" });
    expect(stderr).toContain("disagrees with the CPU");
  });

  test.each(["wrong", "nan"])("refuses a device that computes %s, and auto passes over it", async (DOUBLE_FAULT) => {
    const machine = await machineWith("hrx");
    const { stderr, code } = await machine.run(["serve", ...onHrx, "--port", "0"], { DOUBLE_FAULT });
    expect([code, stderr]).toEqual([1, expect.stringContaining("disagrees with the CPU")]);
    await using server = await machine.serve(auto);
    expect(server.log()).toMatch(/using cpu instead of hrx.*disagrees/);
  });
});

describe("AMD's HRX, which keeps no kernel on disk", () => {
  test("cannot be warmed ahead, and engine warm says so without compiling", async () => {
    const machine = await machineWith("amd-hrx");
    const { stderr, code } = await machine.run(["warm", "-m", dense, "--device", "hrx"]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("--warm block")]);
    expect(machine.compiled()).toEqual([]);
  });

  test("is warmed in every serving process, with no more shapes than RAM holds", async () => {
    const machine = await machineWith("amd-hrx");
    const flags = ["-m", dense, "--device", "hrx", "-c", "32768", "--warm", "block", "--no-trial"];
    await (await machine.serve(flags)).stop();
    const first = machine.compiled().length;
    expect(first).toBeGreaterThan(0);
    expect(first).toBeLessThanOrEqual(totalmem() / GiB / 2);
    expect(await machine.json(["warm", "--check", ...flags])).toMatchObject({ warm: false, skipped: 0 });
  });
});

describe("HRX", () => {
  test("gets no more cells than it takes", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...onHrx, "-c", "100000"]);
    expect(server.log()).toContain("32768 tokens of context");
    expect(server.log()).toContain("hrx takes a context of 32768 tokens at most");
  });

  test("is not believed that its memory is its own and all free", async () => {
    const { routes } = await (await machineWith("hrx")).json(["devices"], { DOUBLE_MEMORY_MIB: `${2 ** 24}` });
    const [device] = routes.find(({ name }: { name: string }) => name === "hrx").devices;
    expect(device.totalBytes).toBe(2 ** 44);
    expect(device.freeBytes).toBeLessThan(2 * totalmem());
  });
});

test("a device that long chunks lose gets shorter ones, the request finishes, and the next start remembers", async () => {
  const machine = await machineWith("rocm");
  const start = () => machine.serve([...auto, "--device", "rocm"], { DOUBLE_FAULT: "lost" });
  for (const restarts of [2, 0]) {
    await using server = await start();
    expect((await greedy(server, "river stone ".repeat(300), 3)).tokens).toHaveLength(3);
    expect(await server.metric("engine_worker_restarts_total")).toBe(restarts);
    expect(server.log()).toContain("prompts go in chunks of 128 tokens");
  }
  expect((await machine.run(["devices"])).stdout).toContain("fail, since the device was lost again");
  await machine.run(["devices", "--clear", "chunks"]);
  await using server = await start();
  expect(server.log()).not.toContain("prompts go in chunks");
});

test("a device that is lost once in a prompt has its usual chunks at the next start", async () => {
  const machine = await machineWith("rocm");
  for (const DOUBLE_FAULT of ["lost", undefined]) {
    await using server = await machine.serve([...auto, "--device", "rocm", "-ub", "256"], { DOUBLE_FAULT });
    expect((await greedy(server, "river stone ".repeat(100), 3)).tokens).toHaveLength(3);
    expect(server.log().includes("prompts go in chunks of 128 tokens")).toBe(DOUBLE_FAULT === "lost");
  }
});

test("a device that is lost while it decodes keeps its chunks", async () => {
  const machine = await machineWith("rocm");
  const flags = [...auto, "--device", "rocm", "--spec-type", "none"];
  await using server = await machine.serve(flags, { DOUBLE_FAULT: "reset", DOUBLE_FAULT_FROM: "300" });
  const response = await server.post("/completion", { prompt: "river stone ".repeat(160), n_predict: 50 });
  expect(await response.text()).toContain("ended the worker twice");
  expect(server.log()).toContain("ErrorDeviceLost");
  expect(server.log()).not.toContain("prompts go in chunks");
});

test("a file with a fork's tensor type is offered to each runtime, and the type is named", async () => {
  const bytes = Buffer.from(await Bun.file(dense).bytes());
  const name = "blk.0.attn_q.weight";
  // After a tensor's name come its two dimensions and then its type.
  bytes.writeUInt32LE(100, bytes.indexOf(name) + name.length + 4 + 16);
  const path = join(scratchFolder(), "fork.gguf");
  await Bun.write(path, bytes);
  const { stderr } = await (await machineWith("rocm")).run(["serve", "-m", path, "--port", "0"]);
  expect(stderr).toContain("the runtime rocm-double does not know the tensor type 100 (Q4_0_ROCMFP4, of the ROCmFPX");
  expect(stderr).toContain("the runtime built-in does not know the tensor type 100");
});
