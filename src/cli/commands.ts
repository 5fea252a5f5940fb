import { bench } from "./bench.ts";
import { cache } from "./cache.ts";
import { run } from "./chat.ts";
import { check } from "./check.ts";
import { devices } from "./devices.ts";
import { doctor } from "./doctor.ts";
import type { Command } from "./flags/command.ts";
import { gates } from "./gates.ts";
import { inspect } from "./inspect.ts";
import { keys } from "./keys.ts";
import { launch } from "./launch.ts";
import { list } from "./list.ts";
import { models } from "./models.ts";
import { node } from "./node.ts";
import { ps } from "./ps.ts";
import { pull } from "./pull.ts";
import { quality } from "./quality.ts";
import { quantize } from "./quantize.ts";
import { rm } from "./rm.ts";
import { route } from "./route.ts";
import { runtime } from "./runtime.ts";
import { search } from "./search.ts";
import { serve } from "./serve.ts";
import { service } from "./service.ts";
import { stop } from "./stop.ts";
import { synth } from "./synth.ts";
import { version } from "./version.ts";
import { warm } from "./warm.ts";

/** Every command, in the order of `--help`. */
export const COMMANDS: Command[] = [
  models,
  pull,
  launch,
  serve,
  run,
  ps,
  stop,
  service,
  keys,
  warm,
  node,
  search,
  list,
  rm,
  inspect,
  quantize,
  quality,
  devices,
  doctor,
  runtime,
  route,
  check,
  gates,
  cache,
  bench,
  synth,
  version,
];
