import { text } from "node:stream/consumers";
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import pRetry, { AbortError } from "p-retry";
import { messageOf, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { isLoopback } from "../../common/support/loopback.ts";
import { hideSecrets } from "../../common/support/secrets.ts";
import { engineReply } from "./engine-reply.ts";
import { engineRequest } from "./engine-request.ts";
import { parsed } from "./event-json.ts";
import { freePort, OutsideProcess } from "./process.ts";
import { secretsOf } from "./secrets.ts";
import { type OutsideSpec, type Upstream, withMacro } from "./spec.ts";

const POLL_MS = 25;
const CHECK_MS = 5000;

/** After a broken connection, we wait this long for the process to end, since its exit explains the failure better. */
const EXPLANATION_MS = 300;

const LoadedList = Type.Object({ models: Type.Array(Type.Object({ name: Type.String() })) });

interface Sent {
  method?: string;
  headers?: Record<string, string>;
  body?: string | Blob | FormData;
  signal: AbortSignal;
}

/** A running server of another make. */
export class OutsideServer {
  private hung?: string;
  private stopping = false;
  /** The full name of the model that it has loaded, if it says. */
  private loaded?: string;

  private constructor(
    readonly name: string,
    readonly url: string,
    private readonly spec: OutsideSpec,
    private readonly process?: OutsideProcess,
  ) {}

  /**
   * Starts its command, if it has one, and waits until it is ready. `claimed` holds the ports of the commands that are
   * starting, which may not listen yet.
   */
  static async start(
    name: string,
    spec: OutsideSpec,
    signal: AbortSignal,
    claimed: Set<number>,
  ): Promise<OutsideServer> {
    if (!spec.launch) return new OutsideServer(name, spec.url, spec);
    const port = freePort(claimed, spec.launch.firstPort);
    const process = new OutsideProcess(name, spec.launch, port, secretsOf(spec));
    const server = new OutsideServer(name, withMacro(spec.url, "PORT", port), spec, process);
    claimed.add(port);
    try {
      await server.untilReady(signal);
      await server.requireModel(signal);
    } catch (error) {
      await server.stop();
      throw error;
    } finally {
      claimed.delete(port);
    }
    log.info(`started ${name} on ${server.hidden(server.url)}`);
    void process.ended.then((cause) => server.stopping || log.warn(`the server of ${name} has ended: ${cause}`));
    return server;
  }

  /** Why it has to be started again, if it does. */
  get fault(): string | undefined {
    return this.hung ?? this.process?.cause;
  }

  whenEnded(listener: () => void): void {
    void this.process?.ended.then(listener);
  }

  /** Posts JSON to one of OpenAI's routes, with the `model` that the server expects. */
  async post(route: string, body: Record<string, unknown>, signal: AbortSignal): Promise<Upstream> {
    const { routes, engine, model = body.model } = this.spec;
    if (routes && !routes.includes(route)) {
      const message = `the server of ${this.name} has no ${route}, only ${routes.join(" and ")}`;
      throw new RequestError("invalid", message, "model");
    }
    const named = { ...body, model: this.loaded ?? model ?? undefined };
    const request = engine && engineRequest(named, engine.api, engine.title);
    const headers = { "content-type": "application/json" };
    const upstream = await this.send(route, {
      method: "POST",
      headers,
      body: JSON.stringify(request?.body ?? named),
      signal,
    });
    return request ? engineReply(this.name, upstream, request) : upstream;
  }

  get ownKeys(): string[] {
    return this.spec.ownKeys ?? [];
  }

  /** The name that it knows its model by, if the config says. */
  get model(): string | undefined {
    return this.spec.model ?? undefined;
  }

  async send(path: string, sent: Sent): Promise<Upstream> {
    const cut = new AbortController();
    const headers = { ...sent.headers, ...this.credentials, "accept-encoding": "identity" };
    // Connections are not reused. One that the server had closed would fail a request, which is not safe to send twice.
    const init = { ...sent, ...this.way, headers, redirect: "manual", keepalive: false, timeout: false } as const;
    const wait = <Result>(work: Promise<Result>) => this.unlessSilent(work, cut, sent.signal);
    const signal = AbortSignal.any([sent.signal, cut.signal]);
    const response = await wait(fetch(this.url + path, { ...init, signal }));
    async function* body() {
      const reader = response.body?.getReader();
      try {
        while (reader) {
          const { done, value } = await wait(reader.read());
          if (done) return;
          yield value;
        }
      } finally {
        cut.abort();
      }
    }
    return { status: response.status, headers: response.headers, body: body() };
  }

  /** The error for a reply that is not what the route promises. */
  garbled(what: string): RequestError {
    return new RequestError("unavailable", `the server of ${this.name} sent ${what}`);
  }

  async stop(): Promise<void> {
    this.stopping = true;
    await this.process?.stop();
  }

  private hidden(text: string): string {
    return hideSecrets(text, secretsOf(this.spec));
  }

  /** With `HTTP_PROXY` set, prompts for a server on this machine would otherwise leave it. */
  private get way(): { proxy?: false } {
    return isLoopback(URL.parse(this.url)?.hostname ?? "") ? { proxy: false } : {};
  }

  private get credentials(): Record<string, string> {
    const { apiKey } = this.spec;
    return apiKey ? { authorization: `Bearer ${apiKey}`, "x-api-key": apiKey } : {};
  }

  private async unlessSilent<Result>(work: Promise<Result>, cut: AbortController, left: AbortSignal): Promise<Result> {
    const { silenceSeconds } = this.spec;
    const timer = setTimeout(() => cut.abort(), 1000 * silenceSeconds);
    try {
      return await work;
    } catch (error) {
      left.throwIfAborted();
      const cause = cut.signal.aborted ? await this.silence() : await this.explain(error);
      throw new RequestError("unavailable", `the server of ${this.name} failed: ${this.hidden(cause)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  /** A server that no longer answers its check either is stopped, and the next request starts it again. */
  private async silence(): Promise<string> {
    const cause = `it sent nothing for ${this.spec.silenceSeconds} s`;
    if (this.process && !(await this.isReady())) {
      this.hung = cause;
      void this.stop();
    }
    return cause;
  }

  private async explain(error: unknown): Promise<string> {
    if (this.process) await Promise.race([this.process.ended, Bun.sleep(EXPLANATION_MS)]);
    return this.fault ?? messageOf(error).replace(/\s*For more information.*/s, "");
  }

  private async isReady(...cancels: AbortSignal[]): Promise<boolean> {
    const { check } = this.spec;
    const signal = AbortSignal.any([AbortSignal.timeout(CHECK_MS), ...cancels]);
    const init = { ...this.way, headers: this.credentials, keepalive: false, signal };
    const response = await fetch(this.url + (check ?? "/"), init).catch(() => undefined);
    await response?.body?.cancel();
    return check === undefined ? response !== undefined : response?.status === 200;
  }

  /** FastFlowLM is ready also when its model has failed to load, and loads another in place of a tag that it does not know. */
  private async requireModel(signal: AbortSignal): Promise<void> {
    const { engine, model } = this.spec;
    if (!engine?.listsLoaded) return;
    const answer = await this.send(engine.listsLoaded, { signal })
      .then(({ body }) => text(body))
      .catch(messageOf);
    const list = parsed(answer);
    const names = Value.Check(LoadedList, list) ? list.models.map(({ name }) => name) : [];
    // A tag may leave out its size. FastFlowLM would load the model again for each request that names it so.
    this.loaded = names.find((name) => name === model || name.startsWith(`${model}:`));
    if (this.loaded) return;
    const said = this.process?.lastLine;
    const way = "check that its list of models has that tag, and see its log";
    throw new UserError(`${engine.title} has not loaded ${model}: ${way}${said ? `; its last line was: ${said}` : ""}`);
  }

  private async untilReady(signal: AbortSignal): Promise<void> {
    const { check, startSeconds } = this.spec;
    const ask = async () => {
      if (await this.isReady(signal)) return;
      signal.throwIfAborted();
      const cause = this.fault ?? `${this.url}${check ?? ""} was not ready within ${startSeconds} s`;
      const said = this.process?.lastLine;
      const error = new UserError(said ? `${cause}; its last line was: ${said}` : cause);
      throw this.fault ? new AbortError(error) : error;
    };
    await pRetry(ask, { retries: Infinity, factor: 1, minTimeout: POLL_MS, maxRetryTime: 1000 * startSeconds, signal });
  }
}
