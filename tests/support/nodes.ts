import { follow, type Launch, type Server, spawnEngine, startServer, until } from "./engine.ts";
import { type Steps, stepsOf } from "./greedy.ts";
import { childOf } from "./processes.ts";
import { ON_SOFTWARE_DEVICE } from "./vulkan.ts";

export const PROMPT = "The model is split over two machines, and";

/** Starts `engine node`: on a free port and one thread of the CPU, unless `flags` say otherwise. */
export async function startNode(flags: string[] = [], { env, ...launch }: Launch = {}) {
  const args = ["node", "--port", "0", "--device", "cpu", "-t", "1", ...flags];
  const child = spawnEngine(args, { ...launch, env: { ...ON_SOFTWARE_DEVICE, ...env } });
  const log = follow(child.stderr);
  const endpoint = await until(() => {
    if (child.exitCode !== null) throw new Error(`engine node ended early:\n${log()}`);
    return log().match(/^offering .* on (\S+)$/m)?.[1];
  });
  async function stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number> {
    child.kill(signal);
    return child.exited;
  }
  return {
    endpoint,
    port: endpoint.split(":")[1],
    child,
    /** The process that holds the devices. */
    holder: () => childOf({ child }, "__node"),
    log,
    stop,
    [Symbol.asyncDispose]: async () => void (await stop()),
  };
}

/** The flags of a server whose layers are all on these nodes, or on its own CPU if there are none. */
export const flagsOf = (model: string, ...nodes: { endpoint: string }[]) => [
  ...["-m", model, "-c", "2048", "--device", "cpu"],
  ...nodes.flatMap(({ endpoint }) => ["--rpc", endpoint]),
];

export async function greedy(server: Pick<Server, "json">, prompt: string | number[] = PROMPT): Promise<Steps> {
  const reply = await server.json("/completion", { prompt, n_predict: 32, temperature: 0, n_probs: 2 });
  return stepsOf(reply.completion_probabilities);
}

export async function onOneMachine(model: string, prompt?: string | number[]): Promise<Steps> {
  await using server = await startServer(flagsOf(model));
  return await greedy(server, prompt);
}
