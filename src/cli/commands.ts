import type { CommandModule } from "yargs";
import { bench } from "./bench.ts";
import { inspect } from "./inspect.ts";
import { list } from "./list.ts";
import { pull } from "./pull.ts";
import { quality } from "./quality.ts";
import { quantize } from "./quantize.ts";
import { rm } from "./rm.ts";
import { serve } from "./serve.ts";
import { synth } from "./synth.ts";
import { version } from "./version.ts";

/** Every command, in the order of `--help`. */
// biome-ignore lint/suspicious/noExplicitAny: yargs has no type for a list of commands with different options.
export const COMMANDS: CommandModule<object, any>[] = [
  serve,
  pull,
  list,
  rm,
  inspect,
  quantize,
  quality,
  bench,
  synth,
  version,
];
