/** A failure that the user can put right. A command prints its message as one line and exits with its code. */
export class UserError extends Error {
  constructor(
    message: string,
    readonly exitCode = 1,
  ) {
    super(message);
  }
}

/** A command line that cannot be understood. */
export class UsageError extends UserError {
  constructor(message: string) {
    super(message, 2);
  }
}

/** The model does not fit in memory. Launchers know this by its exit code. */
export class DoesNotFit extends UserError {
  /** `hopeless` says that it would not fit even with nothing else loaded. */
  constructor(
    message: string,
    readonly hopeless = false,
  ) {
    super(message, 3);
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

/** An input whose tokens were counted, and do not fit. */
export class Overflow extends RequestError {
  constructor(
    message: string,
    field: string,
    readonly tokens: number,
    readonly contextSize: number,
  ) {
    super("overflow", message, field);
  }
}

/** Whether a system call failed, as on a full disk. That is not a bug in the program, so it needs no stack trace. */
export function isSystemError(error: unknown): error is Error & { code: string } {
  return error instanceof Error && "errno" in error && "code" in error && typeof error.code === "string";
}

/** The message of anything thrown. */
export function messageOf(error: unknown): string {
  if (isSystemError(error) && (error.code === "EMFILE" || error.code === "ENFILE")) {
    return "too many files are open: raise the limit with ulimit -n, or LimitNOFILE under systemd";
  }
  return error instanceof Error ? error.message : String(error);
}
