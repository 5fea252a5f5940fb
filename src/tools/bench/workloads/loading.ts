import { now } from "../client.ts";
import { milliseconds, type Workload } from "./workload.ts";

export const ready: Workload = {
  streams: 1,
  run: async ({ server }) => [milliseconds("start to ready", await server.restart())],
};

/** A start and then a short request, which shows what a server has put off until after it reports ready. */
export const load: Workload = {
  streams: 1,
  async run({ client, fresh, server }) {
    const seconds = await server.restart();
    const { sent, first } = await client.chat([{ role: "user", content: fresh(16) }], 1);
    return [milliseconds("start to ready", seconds), milliseconds("start to first token", seconds + first - sent)];
  },
};

/** A request to each of a server's first two models in turn, when only one may be loaded. */
export const swap: Workload = {
  streams: 1,
  async run({ client, fresh }) {
    const [one, other] = await client.models();
    if (!other) throw new Error('this workload needs two models: give --flags "--models-dir FOLDER --models-max 1"');
    const ask = (model?: string) => client.chat([{ role: "user", content: fresh(16) }], 1, undefined, { model });
    await ask(one);
    const { sent, first } = await ask(other);
    return [milliseconds("first token", first - sent)];
  },
};

/**
 * A prompt that goes on from one of this length, after the server was stopped and started. llama-server keeps nothing by
 * itself, so with `--slot-save-path` it is told to save its slot, and to restore it within the timed part.
 */
export function restore(length: number): Workload {
  return {
    streams: 1,
    tokens: length + 32,
    async run({ client, fresh, server }) {
      const slot = (action: string) => client.time(`/slots/0?action=${action}`, { filename: "engine-bench.slot" });
      const prompt = fresh(length);
      await client.complete(prompt, 1);
      const saved = await slot("save").then(Boolean, () => false);
      await server.restart();
      const start = now();
      if (saved) await slot("restore");
      const reply = await client.complete(`${prompt} ${fresh(16)}`, 1);
      const computed = reply.prompt
        ? [{ name: "computed", unit: "tokens", value: reply.prompt.tokens - reply.prompt.cached } as const]
        : [];
      return [milliseconds("first token", reply.first - start), ...computed];
    },
  };
}
