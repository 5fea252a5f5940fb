import { expect, test } from "bun:test";
import { Client } from "../../../src/tools/bench/client.ts";
import { serverDouble, sse } from "./double.ts";

const usage = { choices: [], usage: { completion_tokens: 5 }, timings: { prompt_n: 50, prompt_ms: 100 } };
const piece = (content: string) => ({ choices: [{ delta: { content } }] });

async function replyTo(body: ConstructorParameters<typeof Response>[0], status = 200) {
  using server = serverDouble(() => new Response(body, { status }));
  return await new Client(server).chat([], 5);
}

test("comments and the event that names the role are not tokens, and the count is the server's", async () => {
  const role = { choices: [{ delta: { role: "assistant", content: null } }] };
  const reply = await replyTo(`: waiting\n\n${sse(role, piece("a"), piece("bcd"), usage)}`);
  expect(reply).toMatchObject({ text: "abcd", tokens: 5, promptRate: 500 });
  expect(reply.arrivals).toHaveLength(2);
});

test("an event split in the middle of a character is read whole", async () => {
  const bytes = Buffer.from(sse(piece("é"), usage));
  const middle = bytes.indexOf("é") + 1;
  async function* halves() {
    yield bytes.subarray(0, middle);
    await Bun.sleep(10);
    yield bytes.subarray(middle);
  }
  expect((await replyTo(halves())).text).toBe("é");
});

test("a refusal, a failure in mid-stream and a stream without usage each fail with their cause", async () => {
  await expect(replyTo("too long", 400)).rejects.toThrow("gave 400: too long");
  await expect(replyTo(sse(piece("a"), { error: { message: "lost" } }, usage))).rejects.toThrow("lost");
  await expect(replyTo(sse(piece("a")))).rejects.toThrow("token count");
});
