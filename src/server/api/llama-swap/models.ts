import type { Service } from "../../serving/service.ts";
import { endpoint, get } from "../http/endpoint.ts";
import { modelInPath } from "../status/models.ts";

export const running = get(["/running"], "The models that are in memory, as llama-swap lists them", ({ service }) => ({
  running: service
    .list()
    .filter(({ state, remote }) => state !== "unloaded" && !remote)
    .sort((a, b) => a.name.localeCompare(b.name))
    .map(({ name, state, url = "", idleSeconds = 0, about = {} }) => ({
      model: name,
      state: state === "loaded" ? "ready" : "starting",
      cmd: about.command ?? "",
      // The rest of a URL may hold a password or a token.
      proxy: URL.parse(url)?.origin ?? "",
      ttl: idleSeconds,
      name: about.title ?? "",
      description: about.description ?? "",
    })),
}));

async function unloadEvery(service: Service): Promise<void> {
  await Promise.all(service.list().map(({ name }) => service.unload(name)));
}

export const unloadByGet = get(["/unload"], "Unload every model", async ({ service }) => {
  await unloadEvery(service);
  return new Response("OK");
});

export const unloadAll = endpoint("POST", ["/api/models/unload"], "Unload every model", async ({ service }) => {
  await unloadEvery(service);
  return { msg: "ok" };
});

export const unloadNamed = endpoint("POST", ["/api/models/unload/*"], "Unload one model", async (exchange) => {
  await exchange.service.unload(modelInPath(exchange).name);
  return new Response("OK");
});
