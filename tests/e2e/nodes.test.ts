import { describe, expect, test } from "bun:test";
import { join } from "node:path";
import { exposureOf } from "../../src/cli/node/address.ts";
import { quantized } from "../models/hadamard/variants.ts";
import { freePort, runEngine, type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { expectAgreement, TOLERANCE } from "../support/greedy.ts";
import { flagsOf, greedy, onOneMachine, PROMPT, startNode } from "../support/nodes.ts";
import { isRunning } from "../support/processes.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { canRunKernels, ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../support/vulkan.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const HAS_KERNELS = await canRunKernels();

async function health(server: Server): Promise<{ status: number; text: string }> {
  const response = await fetch(`${server.url}/health`);
  return { status: response.status, text: await response.text() };
}

describe("engine node", () => {
  test("listens on loopback, warns, and takes its devices' process with it on SIGTERM", async () => {
    await using node = await startNode();
    expect(node.endpoint).toStartWith("127.0.0.1:");
    expect(node.log()).toStartWith("warning: a node has no authentication");
    const holder = await node.holder();
    expect(await node.stop()).toBe(0);
    await until(() => !isRunning(holder));
  });

  test("says what others can do with any other address", () => {
    expect(exposureOf({ hostname: "0.0.0.0", port: 50_052 })).toContain("whoever reaches 0.0.0.0:50052 can read");
  });

  test("starts its devices' process again when that ends, and says why", async () => {
    await using node = await startNode();
    process.kill(await node.holder(), "SIGKILL");
    await until(() => node.log().match(/^offering/gm)?.length === 2);
    expect(node.log()).toContain("warning: the process that held the devices failed (it ended on SIGKILL)");
  });

  test("refuses a busy port in one line", async () => {
    await using node = await startNode();
    const { stderr, code } = await runEngine(["node", "--port", node.port]);
    expect(stderr).toBe(
      `error: port ${node.port} on 127.0.0.1 is in use: stop what holds it, or choose another --port\n`,
    );
    expect(code).toBe(1);
  });

  test.each([
    ["--host ::1", "only IPv4"],
    ["--device abacus", "--device abacus is not known"],
    ["--device hrx", "engine runtime add"],
    ["--runtime other", "--runtime other is not known"],
  ])("refuses %s", async (flags, message) => {
    const { stderr, code } = await runEngine(["node", "--port", "0", ...flags.split(" ")]);
    expect(stderr).toContain(message);
    expect(code).toBeGreaterThan(0);
  });
});

describe("serve --rpc", () => {
  const rotated = async () => quantized(await syntheticModel("dense"), "q4_0", "--hadamard");
  test.each([
    ["dense", () => syntheticModel("dense"), TOLERANCE],
    ["hybrid", () => syntheticModel("hybrid"), TOLERANCE],
    ["sparse", () => syntheticModel("flash-next"), TOLERANCE],
    // One machine repacks Q4_0 for other kernels than a node's. A missed rotation would be off by more than 1.
    ["Hadamard-rotated", rotated, 3 * TOLERANCE],
  ])("a %s model on two nodes has layers on both, and agrees with one machine", async (_, make, tolerance) => {
    const model = await make();
    await using first = await startNode();
    await using second = await startNode();
    await using server = await startServer([...flagsOf(model, first, second), "-ub", "64", "--verbose"]);
    for (const { endpoint } of [first, second]) {
      const sizes = [...server.log().matchAll(new RegExp(`\\[${endpoint}\\] model buffer size = +([\\d.]+) MiB`, "g"))];
      expect(Number(sizes.at(-1)?.[1]), `MiB of weights on ${endpoint}`).toBeGreaterThan(0);
    }
    // The prompt's first step has several micro-batches, which overlap on the nodes.
    const prompt = tokensOf("overlap", 300);
    expectAgreement(await greedy(server, prompt), await onOneMachine(model, prompt), tolerance);
  });

  test("a killed node is named by requests and /health, idle or not, and serving resumes when it is back", async () => {
    const model = await syntheticModel("dense");
    await using first = await startNode();
    await using second = await startNode(["--port", `${freePort()}`]);
    await using server = await startServer(flagsOf(model, first, second));
    const before = await greedy(server);
    const absence = `the node ${second.endpoint} cannot be reached`;

    await second.stop("SIGKILL");
    await until(async () => (await health(server)).text.includes(absence));
    expect((await health(server)).status).toBe(503);
    const refused = await server.post("/v1/completions", { prompt: PROMPT, max_tokens: 4 });
    expect(refused.status).toBe(503);
    expect(await refused.text()).toContain(absence);

    await using again = await startNode(["--port", second.port]);
    await until(async () => (await health(server)).status === 200);
    expectAgreement(await greedy(server), before);

    const stream = await server.openai.completions.create({
      model: "",
      prompt: PROMPT,
      max_tokens: 2000,
      stream: true,
    });
    const read = async () => {
      for await (const _ of stream) await again.stop("SIGKILL");
    };
    await expect(read()).rejects.toThrow(absence);
  });

  test("a node that is absent, or busy with another server, is named at the start", async () => {
    const model = await syntheticModel("dense");
    const refusal = (endpoint: string) => runEngine(["serve", "--port", "0", ...flagsOf(model, { endpoint })]);
    const absent = `127.0.0.1:${freePort()}`;
    expect((await refusal(absent)).stderr).toStartWith(`error: the node ${absent} cannot be reached`);

    await using node = await startNode();
    await using server = await startServer(flagsOf(model, node));
    expect((await refusal(node.endpoint)).stderr).toStartWith(`error: the node ${node.endpoint} is busy`);
    expect(await greedy(server)).toHaveLength(32);
  });
});

describe.skipIf(!SOFTWARE_DRIVER)("a Vulkan node", () => {
  const VULKAN = ["--device", "vulkan"];

  test("is sent no operation that it lacks, so a later request is right too", async () => {
    const model = await syntheticModel("dense");
    await using node = await startNode(VULKAN);
    await using server = await startServer([...flagsOf(model, node), "--kernels", "off", "--warm", "off"]);
    await server.json("/completion", { prompt: "Another request takes the pool's first cells.", n_predict: 2 });
    expectAgreement(await greedy(server), await onOneMachine(model), 2 * TOLERANCE);
  });

  test.skipIf(!HAS_KERNELS)("runs our kernels beside this machine's GPU, and agrees with the CPU", async () => {
    const model = await syntheticModel("hybrid-moe", { type: "Q8_0" });
    await using node = await startNode(VULKAN, { env: { GGML_VK_PERF_LOGGER: "1", ENGINE_VERBOSE: "1" } });
    const flags = [...flagsOf(model, node), ...VULKAN, "-ts", "4,1", "-ub", "32", "--kernels", "on", "--warm", "off"];
    await using server = await startServer(flags, { env: ON_SOFTWARE_DEVICE });
    // Equal chunks reuse one graph, so the node must be told anew where each one's cells lie.
    const prompt = tokensOf("kernels", 97);
    expectAgreement(await greedy(server, prompt), await onOneMachine(model, prompt), 4 * TOLERANCE);
    for (const kernel of ["attention", "delta net", "product q8_0", "experts q8_0"])
      expect(node.log()).toContain(kernel);
  });

  test("is warmed by a server that has no GPU", async () => {
    const shapes = join(scratchFolder(), "shapes.json");
    await Bun.write(shapes, JSON.stringify({ version: 1, shapes: [{ tokens: 1 }] }));
    await using node = await startNode(VULKAN);
    const flags = [...flagsOf(await syntheticModel("dense"), node), "--kernels", "off", "--shapes", shapes, "--json"];
    const { env } = cacheFolder();
    const warm = async (...more: string[]) =>
      JSON.parse((await runEngine(["warm", ...flags, ...more], { env })).stdout);
    expect(await warm()).toMatchObject({ warm: true, compiled: 1 });
    expect(await warm("--check")).toMatchObject({ warm: true, skipped: 1 });
  });
});

test.each([
  [
    ["-ts", "1,0"],
    [true, false],
  ],
  [
    ["-ts", "0/1"],
    [false, true],
  ],
  [
    ["-sm", "none", "-mg", "1"],
    [false, true],
  ],
  [
    ["-sm", "row"],
    [true, true],
  ],
  [
    ["-sm", "tensor"],
    [true, true],
  ],
])("%j has the two nodes hold %j, and the reply is one machine's", async (flags, holds) => {
  const model = await syntheticModel("dense");
  await using first = await startNode();
  await using second = await startNode();
  await using server = await startServer([...flagsOf(model, first, second), ...flags]);
  expect(["RPC0", "RPC1"].map((name) => server.log().includes(` of ${name}`))).toEqual(holds);
  expectAgreement(await greedy(server), await onOneMachine(model));
});
