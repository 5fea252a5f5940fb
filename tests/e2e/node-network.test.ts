import { describe, expect, test } from "bun:test";
import { readFileSync } from "node:fs";
import { until } from "../support/engine.ts";
import { expectAgreement } from "../support/greedy.ts";
import { CAN_MAKE_NETWORKS, twoMachines } from "../support/network/machines.ts";
import { flagsOf, greedy, onOneMachine, PROMPT } from "../support/nodes.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const model = await syntheticModel("dense");

/** With so patient a watchdog, nothing but the silence itself can end a wait for a node. */
const PATIENT = ["--watchdog", "86400"];

/** Longer than a machine may be silent. */
const LONG_PAUSE_MS = 7000;

function hasConnection(pid: number): boolean {
  const established = /^ *\d+: \S+ \S+ 01 /m;
  return established.test(readFileSync(`/proc/${pid}/net/tcp`, "utf8"));
}

// These tests mostly wait, so they run side by side.
describe.skipIf(!CAN_MAKE_NETWORKS).concurrent("over a cable with delay and loss", () => {
  test("a second load sends no weights, and gives one machine's reply", async () => {
    using machines = await twoMachines();
    await using node = await machines.startNode(cacheFolder().env);
    const { size } = Bun.file(model);
    {
      await using _ = await machines.startServer(flagsOf(model, node));
    }
    const first = (await machines.counts()).bytesToNode;
    await using server = await machines.startServer(flagsOf(model, node));
    const { bytesToNode, lost } = await machines.counts();
    expect(lost).toBeGreaterThan(0);
    // The rest of a load's traffic is questions about operations, which are the same for a model of any size.
    expect(first - (bytesToNode - first)).toBeGreaterThan(0.8 * size);
    expectAgreement(await greedy(server), await onOneMachine(model));
  });

  test("an idle server names a silent node, which frees itself, and serving resumes with the cable", async () => {
    using machines = await twoMachines();
    await using node = await machines.startNode();
    await using server = await machines.startServer([...flagsOf(model, node), ...PATIENT]);
    const before = await greedy(server);
    const holder = await node.holder();
    expect(hasConnection(holder)).toBe(true);

    await machines.pullCable();
    await until(async () => (await server.ask("/health")).status === 503);
    expect(await (await server.ask("/health")).text()).toContain(`the node ${node.endpoint}`);
    await until(() => !hasConnection(holder));

    await machines.plugCable();
    await until(async () => (await server.ask("/health")).ok);
    expectAgreement(await greedy(server), before);
  });

  test("a request whose step waits for a silent node gets a 503 that names it", async () => {
    using machines = await twoMachines();
    await using node = await machines.startNode();
    await using server = await machines.startServer([...flagsOf(model, node), ...PATIENT]);
    await machines.pullCable();
    const refused = await server.ask("/v1/completions", { prompt: PROMPT, max_tokens: 4 });
    expect(refused.status).toBe(503);
    expect(await refused.text()).toContain(`the node ${node.endpoint} does not answer`);
  });

  test("a node that is only slow is waited for, though a prompt's inputs overfill its socket", async () => {
    using machines = await twoMachines();
    await using node = await machines.startNode();
    await using server = await machines.startServer([...flagsOf(model, node), ...PATIENT, "--cache-ram", "0"]);
    const body = { prompt: tokensOf("slow", 512), n_predict: 1, cache_prompt: false };
    // After this the server has no question to ask, so it sends the same prompt without waiting for any answer.
    await server.json("/completion", body);
    const holder = await node.holder();
    process.kill(holder, "SIGSTOP");
    const reply = server.json("/completion", body);
    await Bun.sleep(LONG_PAUSE_MS);
    process.kill(holder, "SIGCONT");
    expect((await reply).tokens_predicted).toBe(1);
    expect(server.log()).not.toContain("was lost");
  });
});
