import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";

/** The hub counts requests in windows of five minutes, so it has no reason to ask for more. */
const LONGEST_WAIT_SECONDS = 330;
const WAITS = 3;

/** A failure that another try may not meet. */
export class HubUnreachable extends UserError {}

/** The hub has asked to be left alone for a while. */
export class HubBusy extends HubUnreachable {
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

/** Runs `attempt` again after each wait that the hub asks for, within reason. */
export async function patiently<T>(attempt: () => Promise<T>): Promise<T> {
  for (let waits = 0; ; waits++) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof HubBusy) || error.seconds > LONGEST_WAIT_SECONDS || waits === WAITS) throw error;
      log.info(`The hub is busy: waiting ${error.seconds} s, as it asks`);
      await Bun.sleep(1000 * error.seconds);
    }
  }
}
