/** A failure that the user can put right. A command prints its message as one line and exits with its code. */
export class UserError extends Error {
  constructor(
    message: string,
    readonly exitCode = 1,
  ) {
    super(message);
  }
}

/** Why a request failed. Each dialect maps these to its own status and error shape. */
export type Failure = "invalid" | "overflow" | "not_found" | "busy" | "unavailable" | "internal";

/** A failure of one request. `field` names the offending part of the request where there is one. */
export class RequestError extends Error {
  constructor(
    readonly failure: Failure,
    message: string,
    readonly field?: string,
  ) {
    super(message);
  }
}

/** The message of anything thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
