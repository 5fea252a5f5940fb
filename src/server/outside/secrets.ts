import { type Secrets, secretsIn } from "../../common/support/secrets.ts";
import type { OutsideSpec } from "./spec.ts";

/** What no log, error or route may show of an outside server's settings. */
export function secretsOf({ launch, url, check = "", apiKey = "", variables }: OutsideSpec): Secrets {
  const { command = [], stopCommand = [], environment = {} } = launch ?? {};
  const settings = Object.entries({ ...environment, api_key: apiKey }).map(([name, value]) => `${name}=${value}`);
  return { ...secretsIn([...command, ...stopCommand, ...settings, url, check]), ...variables };
}
