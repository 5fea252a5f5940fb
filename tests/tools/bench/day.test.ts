import { expect, test } from "bun:test";
import { Client } from "../../../src/tools/bench/client.ts";
import { workloadNamed } from "../../../src/tools/bench/workloads/catalog.ts";
import { startApi } from "../../server/api/double.ts";

test("a day goes through three dialects and one restart, and each pause lasts until the server is idle", async () => {
  await using api = await startApi();
  const client = new Client({ url: api.url });
  const events: string[] = [];
  const ask = client.ask.bind(client);
  client.ask = (route, body) => {
    events.push(route);
    return ask(route, body);
  };
  // The server is busy at the first two looks of each pause.
  client.isBusy = async () => {
    const busy = events.at(-2) !== "busy";
    events.push(busy ? "busy" : "idle");
    return busy;
  };
  const server = { restart: async () => events.push("restart") };
  const fresh = (count: number) => "word ".repeat(count);
  const figures = await workloadNamed("day1", { idleSeconds: 0.001 }).run({ client, fresh, server });

  const count = (event: string) => events.filter((each) => each === event).length;
  expect(["/v1/messages", "/v1/responses", "/v1/chat/completions"].map(count)).toEqual([13, 12, 12]);
  expect(["busy", "idle", "restart"].map(count)).toEqual([12, 6, 1]);
  expect(events.length - events.indexOf("restart")).toBe(7);
  expect(figures.find(({ name }) => name === "total wait").value).toBeGreaterThan(0);
});
