// What engine does only because Lemonade starts it. Lemonade's recipes are described in docs/integrations.md.
import { DoesNotFit, messageOf } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import type { Flags } from "./flags/flag.ts";

/** The exit code that tells the `onebit` recipe to start `engine serve` itself. */
const RUN_SERVE_ITSELF = 5;

/**
 * The flags that Lemonade means but does not pass when it starts engine as llama-server. Its CPU recipe names no device,
 * because it expects a build that has only the CPU.
 */
export function lemonadeFlags(): string[] {
  const { LEMONADE_LLAMACPP_CPU_BIN, LEMONADE_LLAMACPP_VULKAN_BIN } = process.env;
  const isCpuRecipe = process.argv0 === LEMONADE_LLAMACPP_CPU_BIN && process.argv0 !== LEMONADE_LLAMACPP_VULKAN_BIN;
  return isCpuRecipe ? ["--device", "cpu"] : [];
}

/**
 * Answers `--print-backend`, which the `onebit` recipe runs before a launch. The recipe understands two exit codes: 3,
 * that of `DoesNotFit`, and `RUN_SERVE_ITSELF`.
 */
export async function printBackend(flags: Flags): Promise<never> {
  const { chosenModel } = await import("./flags/chosen-model.ts");
  const { planMemory } = await import("../server/placement/plan-memory.ts");
  try {
    await planMemory((await chosenModel(flags)).settings);
  } catch (error) {
    if (error instanceof DoesNotFit) throw error;
    // The launch that follows fails for the same reason, and Lemonade shows the user that failure.
    log.warn(messageOf(error));
  }
  process.exit(RUN_SERVE_ITSELF);
}
