import { createParser } from "eventsource-parser";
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

/** The data of each event of a stream. `observe` sees the stream's text as it comes. */
export async function* eventData(
  body: AsyncIterable<Uint8Array>,
  observe?: (text: string) => void,
): AsyncGenerator<string> {
  const ready: string[] = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(data) });
  const decoder = new TextDecoder();
  for await (const bytes of body) {
    const text = decoder.decode(bytes, { stream: true });
    observe?.(text);
    parser.feed(text);
    yield* ready.splice(0);
  }
}
