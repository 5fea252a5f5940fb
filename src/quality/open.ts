import type { ModelSettings } from "../inference/settings.ts";
import { Caller } from "../ipc/calls.ts";
import { onFirstPresent } from "../placement/first-present.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import { counter } from "../supervisor/process.ts";
import { UserError } from "../support/errors.ts";
import { selfCommand } from "../support/self.ts";
import type { LogitsSource } from "./measure.ts";
import type { LogitsCalls, LogitsModel } from "./protocol.ts";

export type OpenLogits = LogitsSource & LogitsModel & AsyncDisposable;

/**
 * Loads a model for sequences of up to `cells` tokens, on the device that would serve it. It gets a process of its own,
 * since the model it is compared with may need another runtime.
 */
export async function openLogits(given: ModelSettings, cells: number): Promise<OpenLogits> {
  const settings: ModelSettings = { ...given, contextSize: cells, parallel: 1, draft: { kind: "none" } };
  return onFirstPresent(settings, (spec) => openOn(spec, cells));
}

async function openOn(spec: LoadSpec, cells: number): Promise<OpenLogits> {
  const caller = new Caller<LogitsCalls>((call) => child.send(call), counter());
  const child = Bun.spawn(selfCommand("quality", "--child"), {
    env: { ...process.env, ...spec.target.environment },
    stdio: ["ignore", "ignore", process.env.ENGINE_VERBOSE ? "inherit" : "ignore"],
    ipc: (answer) => caller.receive(answer),
    onExit(_, code, signal) {
      const how = signal ? `on ${signal}` : `with code ${code}`;
      caller.close(new UserError(`the process that ran ${spec.model.path} ended ${how}: --verbose shows its log`));
    },
  });
  async function stop(): Promise<void> {
    child.kill("SIGKILL");
    await child.exited;
  }
  try {
    return {
      ...(await caller.call("load", { ...spec, cells })),
      tokenize: (text) => caller.call("tokenize", text),
      logits: (tokens, position, rows) => caller.call("logits", { tokens, position, rows }),
      [Symbol.asyncDispose]: stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
