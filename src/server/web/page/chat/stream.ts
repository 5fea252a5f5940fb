import type { timingsOf } from "../../../api/replies/timings.ts";
import { Refusal, Unreachable } from "../server.ts";

export type Timings = ReturnType<typeof timingsOf>;

/** What the page reads of a streamed chat completion's chunk. */
interface Chunk {
  choices?: { delta: { content?: string; reasoning_content?: string }; finish_reason: string | null }[];
  timings?: Timings;
  error?: Refusal["detail"];
}

/**
 * Yields the chunks of a stream. It throws on an error event, and if the stream ends before `[DONE]`. A stream that
 * began while its model was loading sends its headers as comments, which are added to `headers`.
 */
export async function* chunksOf(response: Response, headers: Headers): AsyncGenerator<Chunk> {
  for await (const line of linesOf(response)) {
    if (line === "data: [DONE]") return;
    const [, name, value = ""] = /^: (x-engine-\w+): (.*)/.exec(line) ?? [];
    if (name) headers.set(name, value);
    if (!line.startsWith("data: ")) continue;
    const chunk: Chunk = JSON.parse(line.slice("data: ".length));
    if (chunk.error) throw new Refusal(chunk.error);
    yield chunk;
  }
}

/** Yields the lines of a stream whose last line says that it is the last. So it throws if it is read to its end. */
export async function* linesOf(response: Response): AsyncGenerator<string> {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (;;) {
    const read = await reader?.read().catch(() => undefined);
    if (!read || read.done) throw new Unreachable("the connection to the server was lost");
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop() ?? "";
    yield* lines;
  }
}

export function routeOf(headers: Headers): Record<string, string> | undefined {
  const fields = headers.get("x-engine-route")?.matchAll(/(\w+)=("(?:[^"\\]|\\.)*")/g);
  return fields && Object.fromEntries([...fields].map(([, name, quoted = '""']) => [name, JSON.parse(quoted)]));
}

/** The header is a list of JSON strings. */
export function warningsOf(headers: Headers): string[] {
  return JSON.parse(`[${headers.get("x-engine-warning") ?? ""}]`);
}
