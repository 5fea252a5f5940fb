import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Server, scratchFolder, startServer } from "../../support/engine.ts";
import { isRunning } from "../../support/processes.ts";

export const DOUBLE = [process.execPath, join(import.meta.dir, "double.ts")];
export const PORT = "$" + "{PORT}";

/** The command of a double, with more arguments. */
export const doubleCommand = (...more: string[]) => [...DOUBLE, "--port", PORT, ...more];

/** Serves a config file of that name, which `rewrite` changes. */
export async function serveConfig(name: string, text: string, ...flags: string[]) {
  const file = join(scratchFolder(), name);
  writeFileSync(file, text);
  const server = await startServer(["--config", file, "--host", "127.0.0.1", ...flags]);
  const get = (path: string) => fetch(server.url + path);
  return {
    ...server,
    get,
    rewrite: (next: string) => writeFileSync(file, next),
    /** A double's processes, and how many of its requests were cancelled. */
    stateOf: async (model: string) => (await get(`/upstream/${model}/state`)).json(),
    running: async () => (await (await get("/running")).json()).running.map(({ model }) => model),
  };
}

export const serveModels = (models: object, ...flags: string[]) =>
  serveConfig("config.json", JSON.stringify({ models }), ...flags);

export const saying = (model: string, content: string, more = {}) => ({
  model,
  messages: [{ role: "user" as const, content }],
  ...more,
});

/** What a double reports of a chat completion. */
export async function reportOf(server: Server, model: string, more = {}) {
  return JSON.parse((await server.json("/v1/chat/completions", saying(model, "Hi", more))).choices[0].message.content);
}

export const haveEnded = (pids: number[]) => !pids.some(isRunning);
