import { DoesNotFit, messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { planMemory } from "../../server/placement/plan-memory.ts";
import { chosenModel } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";

/** The exit code that tells the recipe to start `engine serve` itself. */
const RUN_SERVE_ITSELF = 5;

/**
 * Answers `--print-backend`, which Lemonade's `onebit` recipe runs before a launch. The recipe understands two exit
 * codes: 3, that of `DoesNotFit`, and `RUN_SERVE_ITSELF`.
 */
export async function printBackend(flags: Flags): Promise<never> {
  try {
    await planMemory((await chosenModel(flags)).settings);
  } catch (error) {
    if (error instanceof DoesNotFit) throw error;
    // The launch that follows fails for the same reason, and Lemonade shows the user that failure.
    log.warn(messageOf(error));
  }
  process.exit(RUN_SERVE_ITSELF);
}
