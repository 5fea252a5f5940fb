import type { Kept } from "../../common/protocol/keeper.ts";
import type { Secrets } from "../../common/support/secrets.ts";
import type { EngineApi } from "./engine-request.ts";

/**
 * A command that serves a model. It is run with no shell, and `${PORT}` in any of its texts is a free port. It is sent
 * SIGTERM to stop, or else its `stopCommand` runs with its process id as `${PID}`. After `stopSeconds` it is killed.
 */
export interface Launch extends Kept {
  /** Where the search for a free port begins. Without it the system picks one. */
  firstPort?: number;
  /** The RAM that it will take. Other models leave to make that room. */
  bytes?: number;
  /** What to do if its program is missing. */
  install?: string;
}

/** A server of another make, which speaks OpenAI's chat completions. */
export interface OutsideSpec {
  /** Absent for a server that runs by itself. */
  launch?: Launch;
  /** What goes before a route such as `/v1/chat/completions`. */
  url: string;
  /** A route that answers 200 once it is ready. */
  check?: string;
  startSeconds: number;
  /** How long it may send nothing to a request. */
  silenceSeconds: number;
  apiKey?: string;
  /** The keys that its command sets. Where we have no keys of our own, a client needs one of these for this model. */
  ownKeys?: string[];
  /** What it is sent as `model`: this name, none for `null`, or else the client's. */
  model?: string | null;
  /** The only routes that it has, where that is known. */
  routes?: string[];
  /** Set for an engine with a profile, whose requests and replies are rewritten. */
  engine?: Engine;
  /** What its settings took from the environment. */
  variables?: Secrets;
}

/** An answer whose body is read with a limit on silence. A fault of the server is thrown as a `RequestError`. */
export interface Upstream {
  status: number;
  headers: Headers;
  body: AsyncIterable<Uint8Array>;
}

export interface Engine {
  title: string;
  api: EngineApi;
  /** For an engine that is ready even with no model, or with another: the route that lists the loaded one, as Ollama's does. */
  listsLoaded?: string;
}

export const OUTSIDE_DEFAULTS = {
  url: macro("http://127.0.0.1:", "PORT"),
  check: "/health",
  startSeconds: 120,
  silenceSeconds: 900,
  stopSeconds: 10,
};

/** `text`, and then the spelling of a macro. */
export function macro(text: string, name: string): string {
  return `${text}\${${name}}`;
}

/** Fills in one macro. The value is taken as it is, whatever it holds. */
export function withMacro(text: string, name: string, value: string | number): string {
  return text.replaceAll(macro("", name), () => `${value}`);
}
