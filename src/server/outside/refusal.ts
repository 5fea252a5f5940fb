import { RequestError } from "../../common/support/errors.ts";

/** How servers say that a prompt is too long. The last is FastFlowLM's way. */
const OVERFLOW = /context[ _](size|length|window)|max length reached/i;

/** Our own error for the one that the server of the model `name` has sent. */
export function refusalOf(name: string, status: number, body: string): RequestError {
  const said = body.slice(0, 500);
  const message = `the server of ${name} answered ${status}: ${said}`;
  const blamesRequest = [400, 413, 422].includes(status);
  if (status === 429) return new RequestError("busy", message);
  if ((blamesRequest || status === 200) && OVERFLOW.test(said)) {
    return new RequestError("overflow", `the request exceeds the available context size: ${message}`);
  }
  return new RequestError(blamesRequest ? "invalid" : "unavailable", message);
}
