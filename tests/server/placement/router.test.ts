import { describe, expect, test } from "bun:test";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { doubleRuntime, machineWith } from "../../backend/double.ts";
import { greedy } from "../../backend/traffic.ts";
import { type Server, scratchFolder, until } from "../../support/engine.ts";
import { expectAgreement, stepsOf } from "../../support/greedy.ts";
import { workerOf } from "../../support/processes.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";

const dense = ["-m", await syntheticModel("dense"), "-c", "1024", "--warm", "off"];
const POLICY = { default: "cpu", classes: { code: { device: "hrx", why: "quick at code" } } };

async function routeOf(server: Server, ...turns: string[]): Promise<string | null> {
  const messages = turns.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }));
  const response = await server.post("/v1/chat/completions", { messages, max_tokens: 2 });
  expect(response.status).toBe(200);
  return response.headers.get("x-engine-route");
}

describe("a policy", () => {
  test("starts a class's worker on first need, and keeps a conversation on its device", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...dense, "--route-policy", machine.file(POLICY)]);
    expect(await routeOf(server, "Hi")).toBe('class="short", device="CPU", reason="the default device"');
    expect(server.log()).not.toContain("HRX0");

    const onHrx = 'class="code", device="HRX0", reason="quick at code"';
    expect(await Promise.all([routeOf(server, "Fix my code"), routeOf(server, "Debug this")])).toEqual([onHrx, onHrx]);
    expect(server.log().match(/loaded .* on HRX0/g)).toHaveLength(1);
    expect(await routeOf(server, "Fix my code", "Done", "Thanks")).toBe(onHrx);
    expect(await routeOf(server, "Hi", "Hello", "Fix my code")).toContain('device="CPU"');
  });

  test("a second device that is absent is tried once, and its class goes to the default", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...dense, "--route-policy", machine.file(POLICY)], {
      DOUBLE_FAULT: "absent",
    });
    for (const text of ["Fix my code", "Debug this"]) {
      expect(await routeOf(server, text)).toBe('class="code", device="CPU", reason="hrx is unavailable"');
    }
    expect(server.log().match(/no second worker on hrx/g)).toHaveLength(1);
  });

  test("a second worker that does not fit is not started", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...dense, "--route-policy", machine.file(POLICY)], {
      DOUBLE_MEMORY_MIB: "2",
    });
    expect(await routeOf(server, "Fix my code")).toContain('device="CPU"');
    expect(server.log()).toMatch(/no second worker on hrx.* needs .* of HRX0/);
  });

  test("no request is classed where every class gets the same device", async () => {
    await using server = await (await machineWith()).serve([...dense, "--laya-model", await syntheticModel("laya")]);
    expect(await routeOf(server, "Fix my code")).toStartWith('device="CPU"');
    expect(server.log()).toContain("--laya-model is not used");
  });

  test("a Laya model classes a server's requests", async () => {
    const machine = await machineWith();
    const laya = ["--laya-model", await syntheticModel("laya"), "--route-policy", machine.file(POLICY)];
    const decision = await machine.json(["route", ...dense, ...laya, "--prompt", "Hi"]);
    await using server = await machine.serve([...dense, ...laya]);
    expect(await routeOf(server, "Hi")).toStartWith(`class="${decision.class}"`);
    expect(server.log()).not.toContain("Laya");
  });

  test.each([
    [{ classes: { cod: { device: "hrx" } } }, /classes\.cod is unknown.*code/],
    [{ default: "vulcan" }, /default: expected "vulkan" or/],
    [{ min_confidence: 16 }, /a number from 0 to 1/],
  ])("%j is refused", async (policy, message) => {
    const machine = await machineWith();
    const { code, stderr } = await machine.run(["route", ...dense, "--route-policy", machine.file(policy)]);
    expect(stderr).toMatch(message);
    expect(code).toBe(1);
  });
});

test("auto gives up a device that computes NaN, and the request finishes on the next", async () => {
  const machine = await machineWith("hrx");
  await using server = await machine.serve([...dense, "--no-trial"], { DOUBLE_FAULT: "nan" });
  expect(server.log()).toContain("on HRX0");
  expect((await greedy(server, "Hi", 4)).tokens).toHaveLength(4);
  expect(await routeOf(server, "Hi")).toContain('device="CPU"');
});

describe("a named device", () => {
  test("takes tensors by its own name, also where the built-in runtime estimates for it", async () => {
    const machine = await machineWith();
    const folder = join(machine.env.ENGINE_DATA_DIR, "runtimes", "rocm-double");
    cpSync(await doubleRuntime("rocm"), folder, { recursive: true });
    const manifest = Bun.file(join(folder, "runtime.json"));
    await manifest.write(JSON.stringify({ ...(await manifest.json()), capabilities: ["core"] }));
    const flags = [...dense, "--device", "rocm", "-ot", "token_embd=ROCm0,ffn_up=CPU"];
    const { code, stderr } = await machine.run(["route", ...flags]);
    expect(code, stderr).toBe(0);
  });

  test("that takes one sequence a batch embeds several inputs as the CPU does", async () => {
    const machine = await machineWith("hrx");
    const vectors: number[][][] = [];
    for (const device of ["hrx", "cpu"]) {
      await using server = await machine.serve([...dense, "--embeddings", "--pooling", "last", "--device", device]);
      const { data } = await server.json("/v1/embeddings", { input: ["river", "a stone", "market"] });
      vectors.push(data.map(({ embedding }: { embedding: number[] }) => embedding));
    }
    expect(vectors[0]).toEqual(vectors[1].map((vector) => vector.map((value) => expect.closeTo(value, 2))));
  });

  test("without a runtime, says how to add one", async () => {
    const { stderr } = await (await machineWith()).run(["serve", ...dense, "--device", "HRX0", "--port", "0"]);
    expect(stderr).toContain("engine runtime add hrx DIR");
  });

  test("that registers nothing, names the HSA path", async () => {
    const machine = await machineWith("hrx");
    const { stderr, code } = await machine.run(["route", ...dense, "--device", "hrx"], { DOUBLE_FAULT: "absent" });
    expect(stderr).toContain("IREE_HAL_AMDGPU_LIBHSA_PATH");
    expect(code).toBe(1);
  });

  test("whose runtime lacks the architecture is refused, and checks as unmapped", async () => {
    const path = join(scratchFolder(), "zaya.gguf");
    const file = Buffer.from(await Bun.file(dense[1]).bytes()).toString("latin1");
    await Bun.write(path, Buffer.from(file.replaceAll("qwen3", "zaya1"), "latin1"));
    const machine = await machineWith("hrx");
    const { stderr } = await machine.run(["route", "-m", path, "--device", "hrx"]);
    expect(stderr).toContain("the runtime hrx-double does not know the architecture zaya1");
    expect(await machine.json(["check", "-m", path, "--device", "hrx"])).toMatchObject({ result: "unmapped", code: 1 });
  });
});

describe("engine devices", () => {
  test("gives each device's runtime and memory, and why a route is absent", async () => {
    const { routes } = await (await machineWith("rocm")).json(["devices"]);
    const route = (name: string) => routes.find((each: { name: string }) => each.name === name);
    expect(route("rocm")).toMatchObject({ runtime: "rocm-double", devices: [{ name: "ROCm0", totalBytes: 2 ** 33 }] });
    expect(route("vulkan").absent).toContain("install a Vulkan loader");
    expect(route("npu").absent).toContain("libggml-xdna.so");
  });
});

describe("a Hadamard-rotated file", () => {
  const ROTATING = { GGML_W4A4_TENSORS: "all", GGML_Q4_0_HADAMARD: "1" };
  const stamped = async (shape: "dense" | "moe") => [
    "-m",
    await syntheticModel(shape, { type: "Q4_0", hadamard: true }),
  ];

  test("goes to ROCm with both variables, and with experts gets a micro-batch of 1024", async () => {
    const machine = await machineWith("hrx", "rocm");
    const decision = await machine.json(["route", ...(await stamped("moe"))]);
    expect(decision).toMatchObject({ device: "rocm", environment: ROTATING, settings: { microBatchSize: 1024 } });
  });

  test("gets neither variable on HRX, nor does an unstamped file on ROCm, whatever the shell has", async () => {
    const machine = await machineWith("hrx", "rocm");
    for (const args of [
      [...(await stamped("dense")), "--device", "hrx"],
      [...dense, "--device", "rocm"],
    ]) {
      const { environment } = await machine.json(["route", ...args], ROTATING);
      expect(environment).toMatchObject({ GGML_W4A4_TENSORS: null, GGML_Q4_0_HADAMARD: null });
      await using server = await machine.serve([...args, "-c", "512", "--warm", "off"], ROTATING);
      expect(await Bun.file(`/proc/${workerOf(server)}/environ`).text()).not.toMatch(/GGML_(W4A4|Q4_0)/);
    }
  });

  test("is probed once for each runtime", async () => {
    const machine = await machineWith("hrx");
    const args = ["route", ...(await stamped("dense")), "--device", "hrx"];
    expect((await machine.run(args)).code).toBe(0);
    // A second probe would hang.
    expect((await machine.run(args, { DOUBLE_FAULT: "hang" })).code).toBe(0);
  });
});

describe("--prefill-device", () => {
  const PROMPT = Array.from({ length: 1300 }, (_, index) => 33 + ((index * index + 7 * index) % 89));
  const split = (path: string) => [
    "-m",
    path,
    "-c",
    "4096",
    "--warm",
    "off",
    "--device",
    "cpu",
    "--prefill-device",
    "hrx",
  ];

  async function reply(server: Server, prompt: number[]) {
    const response = await server.post("/completion", { prompt, n_predict: 8, temperature: 0, n_probs: 2 });
    const { completion_probabilities, timings } = await response.json();
    const own = await greedy(server, prompt, 8, { cache_prompt: false });
    expectAgreement(stepsOf(completion_probabilities), stepsOf(own.completion_probabilities));
    return { route: response.headers.get("x-engine-route"), timings };
  }

  test.each(["dense", "hybrid", "sliding"] as const)(
    "hands over whole micro-batches of a %s model's prompt",
    async (shape) => {
      const machine = await machineWith("hrx");
      await using server = await machine.serve(split(await syntheticModel(shape)));
      await until(() => server.log().includes("long prompts go to HRX0"));
      const probed = await server.metric("engine_restored_tokens_total");
      const { route, timings } = await reply(server, PROMPT);
      expect(route).toContain("prompt on HRX0");
      expect((await server.metric("engine_restored_tokens_total")) - probed).toBe(1024);
      expect(timings).toMatchObject({ cache_n: 0, prompt_n: PROMPT.length });

      // Neither a short prompt nor a short turn after a long one is worth the move.
      expect((await reply(server, PROMPT.slice(1, 1000))).route).not.toContain("HRX0");
      expect((await reply(server, [...PROMPT, 65, 66])).route).not.toContain("HRX0");
    },
  );

  test.each([
    ["wrong", "the two devices disagree"],
    ["nan", "not finite"],
    ["absent", "HRX finds no device"],
  ])("falls back, and says so, when the device is %s", async (fault, message) => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve([...split(dense[1]), "--no-trial"], { DOUBLE_FAULT: fault });
    expect((await reply(server, PROMPT)).route).toContain("the split route to hrx failed");
    expect(server.log()).toMatch(new RegExp(`--prefill-device hrx is not used.*${message}`));
  });

  test("goes on after the prompt's worker is killed, and counts that", async () => {
    const machine = await machineWith("hrx");
    await using server = await machine.serve(split(dense[1]));
    await until(() => server.log().includes("long prompts go to HRX0"));
    process.kill(workerOf(server, "libggml-hrx.so"), "SIGKILL");
    await until(() => server.log().includes("loaded again on HRX0"));
    expect((await reply(server, PROMPT)).route).toContain("prompt on HRX0");
    expect(await server.metric("engine_worker_restarts_total")).toBe(1);
  });

  test("measures a wrong device alike at every start, far from its tolerance", async () => {
    const machine = await machineWith("hrx");
    const differences: number[] = [];
    for (let start = 0; start < 2; start++) {
      await using server = await machine.serve([...split(dense[1]), "--no-trial"], { DOUBLE_FAULT: "wrong" });
      await reply(server, PROMPT);
      differences.push(Number(server.log().match(/disagree, by ([\d.]+)/)?.[1]));
    }
    expect(differences[0]).toBeGreaterThan(0.75);
    expect(differences[1]).toBe(differences[0]);
  });
});
