import { messageOf } from "../../common/support/errors.ts";
import { Client, type Endpoint } from "./client.ts";
import type { Server } from "./server.ts";

/** A server that the benchmark does not start. If no model is named, requests go to the first that it lists. */
export function remoteServer(given: Endpoint, signal: AbortSignal): Server {
  const endpoint = { ...given };
  const notOurs = () =>
    Promise.reject(new Error("this workload needs a server that the benchmark starts: use --model"));
  return {
    endpoint,
    restart: notOurs,
    memory: notOurs,
    cpuSeconds: notOurs,
    async ensureRunning() {
      if (endpoint.model) return;
      const client = new Client(endpoint, AbortSignal.any([signal, AbortSignal.timeout(10_000)]));
      [endpoint.model] = await client.models().catch((error) => {
        throw new Error(`it cannot be reached: ${messageOf(error)}`);
      });
    },
    async [Symbol.asyncDispose]() {},
  };
}
