import { expect, test } from "bun:test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { machineWith, type Variables } from "../backend/double.ts";
import { type Server, scratchFolder, until } from "../support/engine.ts";
import { childOf, healthOf, isRunning } from "../support/processes.ts";
import { POISON, poisoned, seeded, stream, tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const dense = await syntheticModel("dense");

/** The double is sound in its first 256 cells, so it loads and passes its self-test. */
const WHEN_LONG = { DOUBLE_FAULT_FROM: "512" };

/** A server under `auto` that prefers the double of HRX, and has the CPU to fall back on. */
async function serve(model: string, fault: Variables, ...flags: string[]): Promise<Server> {
  const policy = join(scratchFolder(), "policy.json");
  writeFileSync(policy, JSON.stringify({ default: "hrx" }));
  const args = ["-m", model, "-c", "1024", "--warm", "off", "--no-trial", "--route-policy", policy, ...flags];
  return (await machineWith("hrx")).serve(args, fault);
}

/** The device that answered, or the status of a failure. */
async function outcomeOf(server: Server, prompt: number[]): Promise<string | number | undefined> {
  const response = await server.post("/completion", { prompt, n_predict: 2 });
  await response.text();
  return response.ok
    ? response.headers
        .get("x-engine-route")
        ?.match(/HRX|CPU/i)?.[0]
        .toUpperCase()
    : response.status;
}

test("a device that computes nothing but NaN gives way at once, and the stream that met it is whole", async () => {
  await using server = await serve(dense, { DOUBLE_FAULT: "nan" });
  const request = { prompt: "Hello", n_predict: 20, ...seeded(1) };
  expect(await stream(server, request).done).toEqual(await stream(server, request).done);
  expect(await outcomeOf(server, [65])).toBe("CPU");
  expect(server.log()).toMatch(/using \w+ instead of hrx.*not finite/);
});

test("a device that fails one request after another gives way", async () => {
  await using server = await serve(dense, { DOUBLE_FAULT: "nan", ...WHEN_LONG });
  expect(await outcomeOf(server, [65])).toBe("HRX");
  const outcomes = [];
  for (const name of "abcdef") outcomes.push(await outcomeOf(server, tokensOf(name, 300)));
  expect(outcomes.slice(0, 4)).toEqual([500, 500, 500, 500]);
  expect(outcomes[4]).not.toBe(500);
  expect(outcomes[5]).toBe("CPU");
  expect(server.log()).toContain("it keeps failing");
});

test("one bad request that is sent again and again does not cost the device", async () => {
  await using server = await serve(await poisoned(dense), {});
  for (let retry = 0; retry < 5; retry++) expect(await outcomeOf(server, [POISON, 65])).toBe(500);
  expect(await outcomeOf(server, [65])).toBe("HRX");
});

test("a device named by --device never gives way, and /health says that it has failed", async () => {
  await using server = await serve(dense, { DOUBLE_FAULT: "nan" }, "--device", "hrx");
  expect(await outcomeOf(server, [65])).toBe(503);
  expect(await healthOf(server)).toBe("503 failed");
});

test("a request that hangs the device twice fails, and the device goes on", async () => {
  await using server = await serve(dense, { DOUBLE_FAULT: "hang", ...WHEN_LONG }, "--watchdog", "1");
  const { error } = await stream(server, { prompt: tokensOf("a", 300) }).done;
  expect(error).toContain("ended the worker twice: it made no progress");
  expect(await outcomeOf(server, [65])).toBe("HRX");
});

test("a device that hangs in warm-up ends engine warm, and under --warm block is served without it", async () => {
  const machine = await machineWith("hrx");
  const flags = ["-m", dense, "-c", "1024", "-t", "1", "--device", "hrx", "--watchdog", "1"];
  const fault = { DOUBLE_FAULT: "hang", ...WHEN_LONG };
  const { code, stderr } = await machine.run(["warm", ...flags], fault);
  expect([code, stderr]).toEqual([1, expect.stringContaining("no progress for 3 s")]);

  await using server = await machine.serve([...flags, "--warm", "block"], fault);
  expect(await outcomeOf(server, [65])).toBe("HRX");
  expect(server.log()).toContain("going on as with --warm off");
  expect(await server.metric("engine_worker_restarts_total")).toBe(2);
});

test("SIGKILL of the server ends a worker inside a native call that never returns", async () => {
  await using server = await serve(dense, { DOUBLE_FAULT: "hang" });
  const worker = await childOf(server, "__worker");
  server.post("/completion", { prompt: [65] }).catch(() => {});
  // The worker answers this between steps.
  const answers = () => fetch(`${server.url}/slots`, { signal: AbortSignal.timeout(500) }).then(Boolean, () => false);
  await until(async () => !(await answers()));
  expect(await healthOf(server)).toBe("200 ok");
  server.child.kill("SIGKILL");
  await until(() => !isRunning(worker));
});
