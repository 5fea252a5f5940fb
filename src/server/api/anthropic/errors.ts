import type { RequestError } from "../../../common/support/errors.ts";
import { statusOf } from "../http/errors.ts";

const TYPES: Record<number, string> = {
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  500: "api_error",
  503: "overloaded_error",
};

/** Anthropic's error shape. Its clients know an overflow by the opening words of the message. */
export function anthropicError(error: RequestError) {
  const message = error.failure === "overflow" ? `prompt is too long: ${error.message}` : error.message;
  return { type: "error", error: { type: TYPES[statusOf(error)] ?? "invalid_request_error", message } };
}
