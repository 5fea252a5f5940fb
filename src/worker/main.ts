import { answer, type Call, type Handlers } from "../common/ipc/calls.ts";
import { listenToParent, sendToParent } from "../common/ipc/parent.ts";
import type { Calls, ToWorker } from "../common/protocol/worker.ts";
import { messageOf } from "../common/support/errors.ts";
import { openDevices } from "../runtime/open-devices.ts";
import { load, type Running } from "./load/load.ts";
import { planLoad } from "./load/plan.ts";
import { openWithKernels } from "./load/select-kernels.ts";
import { logitsHandlers } from "./logits.ts";
import { BrokenLogits } from "./loop/loop.ts";
import { Outbox } from "./loop/outbox.ts";
import { trialHandlers } from "./trial.ts";
import { planWarmUp, warmthOf } from "./warmup/warm-plan.ts";

/** The worker process. It answers its parent until that kills it. */
export function runWorker(): Promise<void> {
  const outbox = new Outbox(sendToParent);
  const die = (error: unknown) =>
    outbox.send({
      type: "dying",
      message: messageOf(error),
      culprits: error instanceof BrokenLogits ? error.culprits : undefined,
    });
  let running: Running | undefined;
  const loop = () => {
    if (!running) throw new Error("no model is loaded");
    return running.loop;
  };

  const handlers: Handlers<Calls> = {
    devices: (target) => openDevices(target, []).core.devices(),
    plan: async (spec) => (await planLoad(spec, "stored")).plan,
    async warmth(spec) {
      // There is nothing to warm on a device that compiles no kernels. It is opened all the same, so that the call fails
      // if the device is absent.
      const mayCompile = spec.target.profile.shapes || spec.settings.rpc.length > 0;
      if (!mayCompile) return openWithKernels(spec, "stored").then(() => warmthOf(undefined));
      const { plan, devices } = await planLoad(spec, "stored");
      return warmthOf(await planWarmUp(plan, devices, plan.options));
    },
    async load(spec) {
      running = await load(spec, { outbox, die });
      return running.loaded;
    },
    embed: (inputs, id) => loop().embed(id, inputs),
    slots: () => loop().slots(),
    eraseCache: (scope) => loop().eraseCache(scope),
    flush: (milliseconds) => loop().flush(milliseconds),
    lack: (prefix) => running?.handover?.lack(prefix),
    giveBlock: ({ prefix, block }) => running?.handover?.give(prefix, block),
    takeBlock: ({ block, state }) => running?.handover?.take(block, state) ?? false,
    ...trialHandlers(),
    ...logitsHandlers(),
  };

  async function respond(call: Call): Promise<void> {
    outbox.send(await answer(handlers, call));
    // The loop starts once the front has been told of the load, since its first step may compile for long, or hang.
    if (call.method === "load") running?.loop.run().catch(die);
  }

  return listenToParent(async (message: ToWorker) => {
    if (message.type === "call") await respond(message);
    else if (message.type === "submit") loop().submit(message.id, message.generation, message.generated);
    else loop().cancel(message.id);
  });
}
