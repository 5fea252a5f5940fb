import { DoesNotFit, type Failure, messageOf, RequestError, UserError } from "../support/errors.ts";

/** A target's device is not on this machine. The message says why. */
export class DeviceAbsent extends UserError {}

/** A child ended before it answered. The message says why. */
export class ChildLost extends Error {}

/** An error as it crosses between processes. */
export type Fault =
  | { kind: "request"; message: string; failure: Failure; field?: string }
  | { kind: "user"; message: string; exitCode: number }
  | { kind: "unfit"; message: string; hopeless: boolean }
  | { kind: "absent" | "other"; message: string };

export type Call = { type: "call"; id: number; method: string; argument: unknown };
export type Answer = { type: "answer"; id: number; value?: unknown; fault?: Fault };

export type Methods<T> = { [Name in keyof T]: (argument: never) => unknown };

/** The answering side of `T`. A handler also gets the call's id, by which it may be cancelled. */
export type Handlers<T extends Methods<T>> = {
  [Name in keyof T]: (
    argument: Parameters<T[Name]>[0],
    id: number,
  ) => ReturnType<T[Name]> | Promise<ReturnType<T[Name]>>;
};

/** The asking side of `T`, over any channel. */
export class Caller<T extends Methods<T>> {
  onAnswer = () => {};
  private readonly pending = new Map<number, PromiseWithResolvers<unknown>>();
  private closed?: Error;

  constructor(
    /** Sends any message on the channel. */
    readonly send: (message: object) => void,
    private readonly nextId: () => number,
  ) {}

  /** Whether a call is waiting for its answer. */
  get busy(): boolean {
    return this.pending.size > 0;
  }

  call<Name extends keyof T & string>(method: Name, argument: Parameters<T[Name]>[0], id = this.nextId()) {
    const answer = Promise.withResolvers<unknown>();
    if (this.closed) answer.reject(this.closed);
    else {
      this.send({ type: "call", id, method, argument } satisfies Call);
      this.pending.set(id, answer);
    }
    // Types end at the process boundary.
    return answer.promise as Promise<ReturnType<T[Name]>>;
  }

  receive({ id, value, fault }: Answer): void {
    const answer = this.pending.get(id);
    this.pending.delete(id);
    this.onAnswer();
    if (fault) answer?.reject(errorOf(fault));
    else answer?.resolve(value);
  }

  /** Fails every call, those to come included. */
  close(error: Error): void {
    this.closed = error;
    for (const { reject } of this.pending.values()) reject(error);
    this.pending.clear();
  }
}

export function counter(): () => number {
  let next = 0;
  return () => next++;
}

export async function answer<T extends Methods<T>>(
  handlers: Handlers<T>,
  { id, method, argument }: Call,
): Promise<Answer> {
  try {
    const handler = handlers[method as keyof T] as (argument: unknown, id: number) => unknown;
    return { type: "answer", id, value: await handler(argument, id) };
  } catch (error) {
    return { type: "answer", id, fault: faultOf(error) };
  }
}

export function faultOf(error: unknown): Fault {
  const message = messageOf(error);
  if (error instanceof RequestError) return { kind: "request", message, failure: error.failure, field: error.field };
  if (error instanceof DeviceAbsent) return { kind: "absent", message };
  if (error instanceof DoesNotFit) return { kind: "unfit", message, hopeless: error.hopeless };
  if (error instanceof UserError) return { kind: "user", message, exitCode: error.exitCode };
  return { kind: "other", message };
}

export function errorOf(fault: Fault): Error {
  switch (fault.kind) {
    case "request":
      return new RequestError(fault.failure, fault.message, fault.field);
    case "absent":
      return new DeviceAbsent(fault.message);
    case "unfit":
      return new DoesNotFit(fault.message, fault.hopeless);
    case "user":
      return new UserError(fault.message, fault.exitCode);
    case "other":
      return new UserError(fault.message);
  }
}
