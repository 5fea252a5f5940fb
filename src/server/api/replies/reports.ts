import { type Static, Type } from "@sinclair/typebox";
import { samplingFields } from "../../../common/inference/sampling-fields.ts";
import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import type { Reply, ReplyEvent, ReplyRequest } from "../../chat/types.ts";
import { options } from "../http/schema.ts";
import { timingsOf } from "./timings.ts";

const Reports = options({ stream: Type.Boolean(), return_progress: Type.Boolean(), timings_per_token: Type.Boolean() });

/** llama-server's fields that ask a stream to say how its work is going. */
export const REPORT_FIELDS = Reports.properties;

export function reportsOf(body: Static<typeof Reports>): Pick<ReplyRequest, "reportsProgress" | "reportsUsage"> {
  return body.stream ? { reportsProgress: body.return_progress, reportsUsage: body.timings_per_token } : {};
}

/** What a chunk says of a prompt that is being computed. */
export function progressFields({ processedTokens, usage }: Extract<ReplyEvent, { type: "progress" }>) {
  const { promptTokens: total, cachedTokens: cache, promptMs } = usage;
  return {
    prompt_progress: { total, cache, processed: processedTokens, time_ms: Math.round(promptMs) },
    timings: timingsOf({ ...usage, promptTokens: processedTokens }),
  };
}

/** The prompt as the model read it, and the settings that the reply was made with. */
export function provenance({ prompt, settings }: Reply, vocabulary: Vocabulary) {
  const { sampling, maxTokens = Infinity } = settings ?? {};
  const ends = sampling?.ignoreEos ? vocabulary.tokensWhere((token) => vocabulary.isEnd(token)) : [];
  const limit = Number.isFinite(maxTokens) ? maxTokens : -1;
  return {
    prompt: vocabulary.text(prompt.tokens.filter((token) => token >= 0)),
    generation_settings: {
      ...samplingFields(sampling ?? {}),
      seed: sampling?.seed ?? -1,
      n_predict: limit,
      max_tokens: limit,
      // JSON writes a ban as null, as llama-server does.
      logit_bias: [
        ...(sampling?.logitBias ?? []).map(([token, bias]) => ({ token, bias })),
        ...ends.map((token) => ({ token, bias: -Infinity })),
      ],
    },
  };
}
