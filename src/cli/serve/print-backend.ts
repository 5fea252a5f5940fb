import { DoesNotFit, messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { planMemory } from "../../server/placement/plan-memory.ts";
import { chosenModel } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";

const RUN_SERVE_ITSELF = 5;

/** Answers the question that Lemonade's `onebit` recipe asks before a launch. It knows only the exit codes 3 and 5. */
export async function printBackend(flags: Flags): Promise<never> {
  try {
    await planMemory((await chosenModel(flags)).settings);
  } catch (error) {
    if (error instanceof DoesNotFit) throw error;
    // The launch that follows fails for the same cause, where Lemonade shows it.
    log.warn(messageOf(error));
  }
  process.exit(RUN_SERVE_ITSELF);
}
