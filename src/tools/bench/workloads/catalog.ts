import { UsageError } from "../../../common/support/errors.ts";
import { MiB } from "../../../common/support/units.ts";
import { solo, type TeamOptions, team } from "./agents.ts";
import { edit, prose, restart } from "./chat.ts";
import { chatter } from "./chatter.ts";
import { copy } from "./copy.ts";
import { type DayOptions, day } from "./day/day.ts";
import { drafting } from "./drafting.ts";
import { image } from "./image.ts";
import { load, ready, restore, swap } from "./loading.ts";
import { burst, mixed, sharing, stall, unrelated } from "./many-streams.ts";
import { after, depth, first, prompt, single } from "./one-stream.ts";
import { schema } from "./schema.ts";
import { embed, rerank } from "./vectors.ts";
import type { Workload } from "./workload.ts";

export type NamedWorkload = Workload & { name: string };

const memory: Workload = {
  streams: 1,
  once: "in turn",
  run: async ({ server }) => [{ name: "PSS", unit: "MiB", value: (await server.memory()) / MiB }],
};

const FIXED = new Map(
  Object.entries({
    first,
    single,
    solo: solo(),
    after,
    stall,
    copy,
    edit,
    prose,
    drafting,
    restart,
    ready,
    load,
    swap,
    memory,
  }),
);

type Options = TeamOptions & DayOptions;

const MOST_TOKENS = 2 ** 20;

/** Workloads whose name ends in a number, with the largest that each takes. The client opens 256 requests at most. */
const SIZED = new Map<string, { make(size: number, length?: number, options?: Options): Workload; most: number }>([
  ["burst", { make: burst, most: 256 }],
  ["agents", { make: (streams) => sharing(streams, 4000), most: 256 }],
  ["shared", { make: (streams) => sharing(streams, 2000), most: 256 }],
  ["unrelated", { make: unrelated, most: 256 }],
  ["team", { make: team, most: 256 }],
  ["solo", { make: solo, most: MOST_TOKENS }],
  ["chatter", { make: chatter, most: MOST_TOKENS }],
  ["day", { make: (percent, _, options) => day(percent, options), most: 400 }],
  ["mixed", { make: mixed, most: 100_000 }],
  ["prompt", { make: prompt, most: MOST_TOKENS }],
  ["depth", { make: depth, most: MOST_TOKENS }],
  ["restore", { make: restore, most: MOST_TOKENS }],
  ["embed", { make: embed, most: 2048 }],
  ["rerank", { make: rerank, most: 2048 }],
  ["image", { make: image, most: 4096 }],
  ["schema", { make: schema, most: 4096 }],
]);

/** Those that also take a length, as in `team4x32k`. */
const WITH_LENGTH = ["team", "embed", "rerank"];

/** The workload of a name such as `single`, `burst16`, `depth32k` or `team4x32k`. */
export function workloadNamed(name: string, options: Options = {}): NamedWorkload {
  const fixed = name === "day" ? day(100, options) : FIXED.get(name);
  if (fixed) return { name, ...fixed };

  const [, family = "", count = "", length] = name.match(/^([a-z]+)([1-9]\d*k?)(?:x([1-9]\d*k?))?$/i) ?? [];
  const sized = SIZED.get(family);
  if (!sized || (length && !WITH_LENGTH.includes(family))) {
    const names = [
      ...FIXED.keys(),
      "day",
      ...SIZED.keys().map((each) => `${each}N`),
      ...WITH_LENGTH.map((each) => `${each}NxL`),
    ];
    throw new UsageError(`there is no workload named ${name}: choose from ${names.join(", ")}`);
  }
  function numberOf(text: string, what: string, most: number): number {
    const number = Number.parseInt(text, 10) * (/k/i.test(text) ? 1024 : 1);
    if (number > most) throw new UsageError(`${name} is too large: ${what} goes up to ${most}`);
    return number;
  }
  const size = numberOf(count, family, sized.most);
  return { name, ...sized.make(size, length ? numberOf(length, "a context", MOST_TOKENS) : undefined, options) };
}
