import { UserError } from "../src/common/support/errors.ts";
import { log } from "../src/common/support/log.ts";
import { resolveModel } from "../src/models/resolve.ts";

const DEFAULT = "Qwen/Qwen3-0.6B-GGUF";
const FALLBACK = "HuggingFaceTB/SmolLM2-135M-Instruct";
const NEEDS_NO_DEFAULT = /^(-m|--model|-hf|-hfr|--hf-repo|--models|--config|-h|--help)(=|$)/;

/** The flags of `engine serve`, with a small model added unless they name one. It says which. */
export async function withDefaultModel(flags: string[]): Promise<string[]> {
  const named = process.env.LLAMA_ARG_MODEL || process.env.LLAMA_ARG_HF_REPO;
  if (named || flags.some((flag) => NEEDS_NO_DEFAULT.test(flag))) return flags;
  const repository = await resolveModel({ repository: DEFAULT }).then(
    () => DEFAULT,
    (error) => {
      if (!(error instanceof UserError)) throw error;
      log.info(`The default model is not available (${error.message})`);
      return FALLBACK;
    },
  );
  log.info(`Serving ${repository}. For another model: npm start -- -hf OWNER/NAME`);
  return ["-hf", repository, ...flags];
}
