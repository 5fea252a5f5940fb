import { UserError } from "../../support/errors.ts";
import { MiB } from "../../support/units.ts";
import { edit, prose, restart } from "./chat.ts";
import { burst, mixed, sharing, stall, unrelated } from "./many-streams.ts";
import { depth, first, prompt, single } from "./one-stream.ts";
import { milliseconds, type Workload } from "./workload.ts";

export type NamedWorkload = Workload & { name: string };

const ready: Workload = { streams: 1, run: async (trial) => [milliseconds("start to ready", await trial.restart())] };

const memory: Workload = {
  streams: 1,
  once: "in turn",
  run: async (trial) => [{ name: "PSS", unit: "MiB", value: (await trial.memory()) / MiB }],
};

const FIXED = new Map(Object.entries({ first, single, stall, edit, prose, restart, ready, memory }));

/** Workloads whose name ends in a number, with the largest that each takes. The client opens 256 requests at most. */
const SIZED = new Map<string, { make(size: number): Workload; most: number }>([
  ["burst", { make: burst, most: 256 }],
  ["agents", { make: (streams) => sharing(streams, 4000), most: 256 }],
  ["shared", { make: (streams) => sharing(streams, 2000), most: 256 }],
  ["unrelated", { make: unrelated, most: 256 }],
  ["mixed", { make: mixed, most: 100_000 }],
  ["prompt", { make: prompt, most: 2 ** 20 }],
  ["depth", { make: depth, most: 2 ** 20 }],
]);

/** The workload of a name such as `single`, `burst16` or `depth32k`. */
export function workloadNamed(name: string): NamedWorkload {
  const fixed = FIXED.get(name);
  if (fixed) return { name, ...fixed };

  const [, family = "", digits, thousands] = name.match(/^([a-z]+)([1-9]\d*)(k?)$/i) ?? [];
  const sized = SIZED.get(family);
  if (!sized) {
    const names = [...FIXED.keys(), ...SIZED.keys().map((each) => `${each}N`)];
    throw new UserError(`there is no workload named ${name}: choose from ${names.join(", ")}`, 2);
  }
  const size = Number(digits) * (thousands ? 1024 : 1);
  if (size > sized.most) throw new UserError(`${name} is too large: ${family} goes up to ${sized.most}`, 2);
  return { name, ...sized.make(size) };
}
