export interface Received {
  prompt: string;
  max_tokens: number;
  model?: string;
  logit_bias?: Record<string, number>;
  authorization: string | null;
}

export function sse(...events: object[]): string {
  return `${events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("")}data: [DONE]\n\n`;
}

async function* tokensOf({ max_tokens }: Received) {
  for (let index = 0; index < max_tokens; index++) {
    if (index % 16 === 1) await Bun.sleep(2);
    yield `data: {"choices":[{"text":"x"}]}\n\n`;
  }
  yield sse({ choices: [], usage: { completion_tokens: max_tokens } });
}

/**
 * A test double of an OpenAI-compatible server, which notes its requests. `answer` may take one over. It has the
 * route `/tokenize` only if it is given the `tokens` to answer with.
 */
export function serverDouble(
  answer?: (request: Received) => Response | Promise<Response> | undefined,
  tokens?: number[],
) {
  const requests: Received[] = [];
  const server = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    async fetch(request) {
      if (request.method === "GET") return Response.json({ data: [{ id: "listed" }] });
      if (request.url.endsWith("/tokenize")) {
        return tokens ? Response.json({ tokens }) : new Response("no such route", { status: 404 });
      }
      const received = { ...(await request.json()), authorization: request.headers.get("authorization") };
      requests.push(received);
      return answer?.(received) ?? new Response(tokensOf(received));
    },
  });
  return { url: server.url.origin, requests, [Symbol.dispose]: () => void server.stop(true) };
}
