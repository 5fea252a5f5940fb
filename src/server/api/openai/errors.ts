import { Overflow, type RequestError } from "../../../common/support/errors.ts";
import { BudgetSpent, statusOf } from "../http/errors.ts";

const KINDS: Record<number, [type: string, code: string]> = {
  401: ["authentication_error", "invalid_api_key"],
  403: ["permission_error", "forbidden"],
  404: ["invalid_request_error", "not_found"],
  413: ["invalid_request_error", "request_too_large"],
  429: ["rate_limit_error", "rate_limit_exceeded"],
  500: ["server_error", "server_error"],
  503: ["unavailable_error", "unavailable"],
};

/** OpenAI's error shape, which llama-server's own routes share. */
export function openaiError(error: RequestError) {
  const otherwise = error.failure === "overflow" ? "context_length_exceeded" : "invalid_request";
  const kind = error instanceof BudgetSpent ? ["insufficient_quota", "insufficient_quota"] : KINDS[statusOf(error)];
  const [type, code] = kind ?? ["invalid_request_error", otherwise];
  const sizes = error instanceof Overflow && { n_prompt_tokens: error.tokens, n_ctx: error.contextSize };
  return { error: { message: error.message, type, param: error.field ?? null, code, ...sizes } };
}
