import pRetry from "p-retry";
import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";

/** The hub counts requests in windows of five minutes, so a longer wait than this is not its rate limit. */
const LONGEST_WAIT_SECONDS = 330;
const WAITS = 3;

/** The hub has asked for a pause before the next request. */
export class HubBusy extends UserError {
  constructor(
    said: string,
    readonly seconds: number,
  ) {
    super(`${said}: try again in ${seconds} s`);
  }
}

/** The wait that a response asks for: `Retry-After` in seconds or as a date, or else the hub's own `RateLimit`. */
export function secondsAskedFor(headers: Headers): number | undefined {
  const given = headers.get("retry-after") ?? /;\s*r=0\s*;\s*t=(\d+)/.exec(headers.get("ratelimit") ?? "")?.[1] ?? "";
  const seconds = /^\d+(\.\d+)?$/.test(given) ? Number(given) : (Date.parse(given) - Date.now()) / 1000;
  return Number.isNaN(seconds) ? undefined : Math.max(0, Math.ceil(seconds));
}

/** Runs `attempt` again after each wait that the hub asks for, unless the waits are too long or too many. */
export function retryWhenBusy<T>(attempt: () => Promise<T>): Promise<T> {
  return pRetry(attempt, {
    retries: WAITS,
    // The hub chooses the delay, which p-retry's own back-off cannot express.
    minTimeout: 0,
    async shouldRetry({ error }) {
      if (!(error instanceof HubBusy) || error.seconds > LONGEST_WAIT_SECONDS) return false;
      log.info(`The hub is busy: waiting ${error.seconds} s, as it asks`);
      await Bun.sleep(1000 * error.seconds);
      return true;
    },
  });
}
