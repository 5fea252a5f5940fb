import type { timingsOf } from "../../../api/replies/timings.ts";
import { Refusal, Unreachable } from "../server.ts";

export type Timings = ReturnType<typeof timingsOf>;

/** What the page reads of a streamed chat completion's chunk. */
interface Chunk {
  choices?: { delta: { content?: string; reasoning_content?: string }; finish_reason: string | null }[];
  timings?: Timings;
  error?: Refusal["detail"];
}

/** Yields the chunks of a stream. It throws on an error event, and if the stream ends before `[DONE]`. */
export async function* chunksOf(response: Response): AsyncGenerator<Chunk> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const read = await reader?.read().catch(() => undefined);
    if (!read || read.done) throw new Unreachable("the connection to the server was lost");
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: ")) continue;
      const chunk: Chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Refusal(chunk.error);
      yield chunk;
    }
  }
}

/** Reads the `x-engine-route` header. A stream that began while its model was loading has none. */
export function routeOf(response: Response): Record<string, string> | undefined {
  const fields = response.headers.get("x-engine-route")?.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g);
  return fields && Object.fromEntries([...fields].map(([, name, quoted = '""']) => [name, JSON.parse(quoted)]));
}

/** The header is a list of JSON strings. */
export function warningsOf(response: Response): string[] {
  return JSON.parse(`[${response.headers.get("x-engine-warning") ?? ""}]`);
}
