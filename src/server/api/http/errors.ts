import { type Failure, messageOf, RequestError } from "../../../common/support/errors.ts";
import { log } from "../../../common/support/log.ts";

/** A refusal that only HTTP has a name for. */
export class HttpError extends RequestError {
  constructor(
    readonly status: 401 | 403 | 405 | 413,
    message: string,
  ) {
    super("invalid", message);
  }
}

/** A key has used its tokens for the day. */
export class BudgetSpent extends RequestError {
  constructor(key: string, budget: number) {
    super("busy", `the key ${key} has used its ${budget} tokens for today: it gets more at the server's midnight`);
  }
}

/** No route has this path. */
export class NoRoute extends RequestError {
  constructor(path: string) {
    const way = path.startsWith("/v1/v1/")
      ? "the client adds /v1 itself, so take it off its base URL"
      : "/openapi.json lists them";
    super("not_found", `there is no route ${path.slice(0, 200)}: ${way}`);
  }
}

/** A dialect's JSON for a failure. */
export type ErrorShape = (error: RequestError) => object;

const STATUS: Record<Failure, number> = {
  invalid: 400,
  overflow: 400,
  not_found: 404,
  busy: 429,
  unavailable: 503,
  internal: 500,
};

export function statusOf(error: RequestError): number {
  return error instanceof HttpError ? error.status : STATUS[error.failure];
}

/** A bad value in a request. The message starts with the field, since not every error shape has a place for it. */
export function invalid(field: string, problem: string): RequestError {
  return new RequestError("invalid", `${field} ${problem}`, field);
}

/** Anything thrown, as a client may see it. What is not a `RequestError` is a fault of ours, and is logged. */
export function asRequestError(thrown: unknown): RequestError {
  if (thrown instanceof RequestError) return thrown;
  log.error(`a request failed: ${thrown instanceof Error ? thrown.stack : messageOf(thrown)}`);
  return new RequestError("internal", "the server failed on this request: its log has the cause");
}

export function errorResponse(error: RequestError, shape: ErrorShape): Response {
  const status = statusOf(error);
  const response = Response.json(shape(error), { status });
  if (status === 429 || status === 503) response.headers.set("retry-after", "1");
  if (error instanceof BudgetSpent) {
    response.headers.set("retry-after", `${Math.ceil((new Date().setHours(24, 0, 0, 0) - Date.now()) / 1000)}`);
    // OpenAI's and Anthropic's libraries would otherwise retry, and keep the cause from their user meanwhile.
    response.headers.set("x-should-retry", "false");
  }
  if (status === 401) response.headers.set("www-authenticate", "Bearer");
  return response;
}
