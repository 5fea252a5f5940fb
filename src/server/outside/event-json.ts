import { attempt } from "../../common/support/attempt.ts";

/** Returns undefined for text that is not JSON. */
export function parsed(text: string): unknown {
  return attempt(() => JSON.parse(text));
}

/** The JSON of an event. ryzenai-server leaves tabs and other control characters in its strings unescaped. */
export function parsedEvent(data: string): unknown {
  const escaped = (character: string) => JSON.stringify(character).slice(1, -1);
  return parsed(data) ?? parsed(data.replace(/\p{Cc}/gu, escaped));
}
