import { afterAll, expect, test } from "bun:test";
import { dataUrl, png, swatch } from "../server/api/images.ts";
import { startServer } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";

const { path, projector = "" } = await realModel("vision", "Q8_0");
const server = await startServer(["-m", path, "--mmproj", projector, "--device", "cpu", "-c", "1024"]);
afterAll(server.stop);

const text = "What color is this image?";
const GREEDY = { temperature: 0, max_tokens: 8 };
const turn = (...content: object[]) => [{ role: "user", content }];
const chatBody = (image: Buffer) => ({
  ...GREEDY,
  messages: turn({ type: "image_url", image_url: { url: dataUrl(image) } }, { type: "text", text }),
});

test("an image is seen in every dialect, and computed once", async () => {
  const red = swatch(255, 0, 0);
  const chat = await server.json("/v1/chat/completions", chatBody(red));
  const input = turn({ type: "input_image", image_url: dataUrl(red) }, { type: "input_text", text });
  const response = await server.json("/v1/responses", { ...GREEDY, input });
  const messages = turn(
    { type: "image", source: { type: "base64", data: red.toString("base64") } },
    { type: "text", text },
  );
  const message = await server.json("/v1/messages", { ...GREEDY, messages });
  const answers = [chat.choices[0].message.content, response.output[0].content[0].text, message.content[0].text];
  expect(answers).toEqual(Array(3).fill(expect.stringMatching(/\bred\b/i)));
  expect([response.timings.prompt_n, message.timings.prompt_n]).toEqual([1, 1]);
});

test("an image that ends after its header is a 400", async () => {
  const response = await server.post("/v1/chat/completions", chatBody(png(2, 2)));
  expect([response.status, await response.text()]).toEqual([400, expect.stringMatching(/decode/)]);
});
