import { rmSync } from "node:fs";
import { mkdtemp, rm } from "node:fs/promises";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { selfCommand } from "../../common/support/self.ts";
import { stopSignals } from "../../common/system/signals.ts";
import { firstDisagreement } from "../../runtime/probes/agreement.ts";
import { StartedServer } from "../bench/server.ts";

/** Room for a prompt of over 5,000 tokens and a few short ones. */
export const CONTEXT_SIZE = 6144;

/** As long as Lemonade waits for a model to load. */
const PATIENCE_SECONDS = 600;

/** These are meant for the user's own server. They would make ours load the model in another way. */
const SERVER_VARIABLES = /^LLAMA_ARG_/;

const Step = Type.Object({ top_logprobs: Type.Array(Type.Object({ id: Type.Number(), logprob: Type.Number() })) });
const Completion = Type.Object({
  tokens: Type.Array(Type.Number()),
  completion_probabilities: Type.Array(Step),
  tokens_cached: Type.Number(),
  timings: Type.Object({ prompt_ms: Type.Number(), predicted_per_second: Type.Number() }),
});
type Completion = Static<typeof Completion>;

/** The two likeliest tokens at each position of a greedy reply. */
export type Steps = Static<typeof Step>[];
export const Steps = Type.Array(Step);

/** This executable serving a model, seen from outside as any client would. */
export class Served implements AsyncDisposable {
  private constructor(
    private readonly server: StartedServer,
    private readonly folder: string,
  ) {
    for (const signal of stopSignals()) process.on(signal, this.interrupted);
  }

  // The server is stopped on a signal, or it would outlive the command and keep the device's memory.
  private readonly interrupted = (signal: NodeJS.Signals) => {
    // The stop is not awaited: the requests that it cuts off would be recorded as the device's failure.
    void this.server[Symbol.asyncDispose]();
    rmSync(this.folder, { recursive: true, force: true });
    process.exit(128 + constants.signals[signal]);
  };

  /** `args` is the whole command line, except for the host and the port. */
  static async start(args: string[], env: Record<string, string> = {}): Promise<Served> {
    const folder = await mkdtemp(join(tmpdir(), "engine-check-"));
    const unwanted = Object.keys(process.env).filter((name) => SERVER_VARIABLES.test(name));
    const server = new StartedServer({
      command: selfCommand(...args, "--host", "127.0.0.1"),
      env: { ...env, ...Object.fromEntries(unwanted.map((name) => [name, ""])) },
      logFile: join(folder, "log"),
      signal: new AbortController().signal,
      timeoutSeconds: PATIENCE_SECONDS,
    });
    const served = new Served(server, folder);
    try {
      await server.ensureRunning();
      return served;
    } catch (error) {
      await served[Symbol.asyncDispose]();
      throw error;
    }
  }

  /** Serves a model as `settings` say, with `more` flags. */
  static model(settings: ModelSettings, more: string[] = [], env?: Record<string, string>): Promise<Served> {
    return Served.start(["serve", ...modelArguments(settings), ...more], env);
  }

  get url(): string {
    return this.server.endpoint.url;
  }

  /** A GET or, with a body, a POST. Anything but a 200 throws. */
  async fetch(path: string, body?: object): Promise<Response> {
    const signal = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
    const headers = { "content-type": "application/json" };
    const request = body && { method: "POST", body: JSON.stringify(body), headers };
    const response = await fetch(this.url + path, { ...request, signal });
    if (!response.ok) throw new Error(`${path} gave ${response.status}: ${(await response.text()).slice(0, 300)}`);
    return response;
  }

  async json<Schema extends TSchema>(schema: Schema, path: string, body?: object): Promise<Static<Schema>> {
    const answer: unknown = await (await this.fetch(path, body)).json();
    if (Value.Check(schema, answer)) return answer;
    throw new Error(`the answer of ${path} is wrong at ${Value.Errors(schema, answer).First()?.path}`);
  }

  async tokenize(content: string): Promise<number[]> {
    const schema = Type.Object({ tokens: Type.Array(Type.Number()) });
    return (await this.json(schema, "/tokenize", { content, add_special: true })).tokens;
  }

  /** Continues a prompt greedily for exactly `tokens` tokens, by default without the prompt cache. */
  complete(prompt: string | number[], tokens: number, { cached = false } = {}): Promise<Completion> {
    const greedy = { temperature: 0, repeat_penalty: 1, ignore_eos: true, n_probs: 2, return_tokens: true };
    return this.json(Completion, "/completion", { prompt, n_predict: tokens, cache_prompt: cached, ...greedy });
  }

  async metric(name: string): Promise<number> {
    const lines = (await (await this.fetch("/metrics")).text()).split("\n");
    return Number(lines.find((line) => line.startsWith(`${name} `))?.slice(name.length));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.server[Symbol.asyncDispose]();
    await rm(this.folder, { recursive: true, force: true });
    for (const signal of stopSignals()) process.off(signal, this.interrupted);
  }
}

/** The flags that serve a model as `settings` say. The disk cache and warm-up are off, since they would skew timings. */
export function modelArguments(settings: ModelSettings): string[] {
  const valued = {
    "-m": settings.path,
    "--device": settings.device,
    "--runtime": settings.runtime,
    "--ctx-size": CONTEXT_SIZE,
    "--threads": settings.threads,
    "--n-gpu-layers": settings.gpuLayers,
    "--override-tensor": settings.tensorOverrides.join(",") || undefined,
    "--ubatch-size": settings.microBatchSize,
    "--flash-attn": settings.flashAttention,
    "--cache-type-k": settings.cacheTypeK,
    "--cache-type-v": settings.cacheTypeV,
    "--kernels": settings.kernels,
    "--watchdog": settings.watchdogSeconds,
    "--cache-disk": 0,
    "--warm": "off",
    "--mmproj": settings.projector?.path,
  };
  const given = Object.entries(valued).flatMap(([name, value]) => (value === undefined ? [] : [name, `${value}`]));
  return settings.projector ? given : [...given, "--no-mmproj"];
}

/** Throws unless two greedy replies agree. `between` names the two for the message. */
export function requireAgreement(steps: Steps, reference: Steps, between: string): void {
  if (reference.length === 0 || steps.length === 0) throw new Error("a reply is empty");
  const topTokens = (reply: Steps) =>
    reply.map(({ top_logprobs }) => top_logprobs.map(({ id, logprob }) => ({ token: id, logprob })));
  const index = firstDisagreement(topTokens(steps), topTokens(reference));
  if (index !== undefined) throw new Error(`${between} disagree at token ${index + 1}`);
}
