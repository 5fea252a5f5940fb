/** Undefined for what is not JSON. */
export function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The JSON of an event. ryzenai-server leaves tabs and other control characters in its strings unescaped. */
export function parsedEvent(data: string): unknown {
  const escaped = (character: string) => JSON.stringify(character).slice(1, -1);
  return parsed(data) ?? parsed(data.replace(/\p{Cc}/gu, escaped));
}
