import { describe, expect, test } from "bun:test";
import { exposureOf } from "../../src/cli/node/address.ts";
import { quantized } from "../models/hadamard/variants.ts";
import { follow, freePort, runEngine, type Server, spawnEngine, startServer, until } from "../support/engine.ts";
import { expectAgreement, type Steps, stepsOf, TOLERANCE } from "../support/greedy.ts";
import { childOf, isRunning } from "../support/processes.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../support/vulkan.ts";

const PROMPT = "The model is split over two machines, and";

async function startNode(port = 0, device = "cpu") {
  const child = spawnEngine(["node", "--port", `${port}`, "--device", device, "-t", "1"], { env: ON_SOFTWARE_DEVICE });
  const log = follow(child.stderr);
  const endpoint = await until(() => {
    if (child.exitCode !== null) throw new Error(`engine node ended early:\n${log()}`);
    return log().match(/^offering .* on (\S+)$/m)?.[1];
  });
  async function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number> {
    child.kill(signal);
    return child.exited;
  }
  const holder = await childOf({ child }, "__node");
  return {
    endpoint,
    port: Number(endpoint.split(":")[1]),
    child,
    /** The process that holds the devices. */
    holder,
    log,
    stop,
    [Symbol.asyncDispose]: async () => void (await stop()),
  };
}

const flagsOf = (model: string, ...nodes: { endpoint: string }[]) => [
  ...["-m", model, "-c", "2048", "--device", "cpu"],
  ...nodes.flatMap(({ endpoint }) => ["--rpc", endpoint]),
];

async function greedy(server: Server): Promise<Steps> {
  const reply = await server.json("/completion", { prompt: PROMPT, n_predict: 32, temperature: 0, n_probs: 2 });
  return stepsOf(reply.completion_probabilities);
}

async function onOneMachine(model: string): Promise<Steps> {
  await using server = await startServer(flagsOf(model));
  return await greedy(server);
}

async function health(server: Server): Promise<{ status: number; text: string }> {
  const response = await fetch(`${server.url}/health`);
  return { status: response.status, text: await response.text() };
}

describe("engine node", () => {
  test("listens on loopback, warns, and takes its devices' process with it on SIGTERM", async () => {
    await using node = await startNode();
    expect(node.endpoint).toStartWith("127.0.0.1:");
    expect(node.log()).toStartWith("warning: a node has no authentication");
    expect(await node.stop()).toBe(0);
    await until(() => !isRunning(node.holder));
  });

  test("says what others can do with any other address", () => {
    expect(exposureOf({ hostname: "0.0.0.0", port: 50_052 })).toContain("whoever reaches 0.0.0.0:50052 can read");
  });

  test("ends with a message when its devices' process does", async () => {
    await using node = await startNode();
    process.kill(node.holder, "SIGKILL");
    expect(await node.child.exited).toBe(1);
    await until(() => node.log().includes("error: the process that held the devices failed (it ended on SIGKILL)"));
  });

  test("refuses a busy port in one line", async () => {
    await using node = await startNode();
    const { stderr, code } = await runEngine(["node", "--port", `${node.port}`]);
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
    // One machine repacks Q4_0 for other kernels than a node's. A missed rotation would be off by more than 1.
    ["Hadamard-rotated", rotated, 3 * TOLERANCE],
  ])("a %s model on two nodes has layers on both, and agrees with one machine", async (_, make, tolerance) => {
    const model = await make();
    await using first = await startNode();
    await using second = await startNode();
    await using server = await startServer([...flagsOf(model, first, second), "--verbose"]);
    for (const { endpoint } of [first, second]) {
      const sizes = [...server.log().matchAll(new RegExp(`\\[${endpoint}\\] model buffer size = +([\\d.]+) MiB`, "g"))];
      expect(Number(sizes.at(-1)?.[1]), `MiB of weights on ${endpoint}`).toBeGreaterThan(0);
    }
    expectAgreement(await greedy(server), await onOneMachine(model), tolerance);
  });

  test("a killed node is named by requests and /health, idle or not, and serving resumes when it is back", async () => {
    const model = await syntheticModel("dense");
    await using first = await startNode();
    await using second = await startNode(freePort());
    await using server = await startServer(flagsOf(model, first, second));
    const before = await greedy(server);
    const absence = `the node ${second.endpoint} cannot be reached`;

    await second.stop("SIGKILL");
    await until(async () => (await health(server)).text.includes(absence));
    expect((await health(server)).status).toBe(503);
    const refused = await server.post("/v1/completions", { prompt: PROMPT, max_tokens: 4 });
    expect(refused.status).toBe(503);
    expect(await refused.text()).toContain(absence);

    await using again = await startNode(second.port);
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

test.skipIf(!SOFTWARE_DRIVER)(
  "a Vulkan node is sent no operation that it lacks, so a later request is right too",
  async () => {
    const model = await syntheticModel("dense");
    await using node = await startNode(0, "vulkan");
    await using server = await startServer(flagsOf(model, node));
    await server.json("/completion", { prompt: "Another request takes the pool's first cells.", n_predict: 2 });
    expectAgreement(await greedy(server), await onOneMachine(model), 2 * TOLERANCE);
  },
);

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
