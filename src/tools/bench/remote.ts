import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { messageOf } from "../../common/support/errors.ts";
import { type Endpoint, headersFor } from "./client.ts";
import type { Server } from "./server.ts";

const Models = Type.Object({ data: Type.Array(Type.Object({ id: Type.String() })) });

/** A server that the benchmark does not start. If no model is named, requests go to the first that it lists. */
export function remoteServer(given: Endpoint, signal: AbortSignal): Server {
  const endpoint = { ...given };
  const notOurs = () =>
    Promise.reject(new Error("this workload needs a server that the benchmark starts: use --model"));
  return {
    endpoint,
    restart: notOurs,
    memory: notOurs,
    async ensureRunning() {
      if (endpoint.model) return;
      const request = { headers: headersFor(endpoint), signal: AbortSignal.any([signal, AbortSignal.timeout(10_000)]) };
      const response = await fetch(`${endpoint.url}/v1/models`, request).catch((error) => {
        throw new Error(`it cannot be reached: ${messageOf(error)}`);
      });
      const models = await response.json().catch(() => undefined);
      if (Value.Check(Models, models)) endpoint.model = models.data[0]?.id;
    },
    async [Symbol.asyncDispose]() {},
  };
}
