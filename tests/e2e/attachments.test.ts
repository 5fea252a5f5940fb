import { afterAll, describe, expect, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import { dataUrl, png } from "../server/api/images.ts";
import { drawnPng, webpWithExif } from "../support/drawn-images.ts";
import { type Server, startServer } from "../support/engine.ts";
import { pdf } from "../support/pdf.ts";
import { disc } from "../support/pictures.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const CPU = ["--device", "cpu", "-c", "4096"];
const CHAT = "/v1/chat/completions";
const blind = await startServer(["-m", await syntheticModel("dense"), ...CPU]);
const projector = await syntheticModel("mrope-projector");
const seeing = await startServer(["-m", await syntheticModel("mrope"), "--mmproj", projector, ...CPU]);
afterAll(() => Promise.all([blind.stop(), seeing.stop()]));

const image = (file: Buffer) => ({ type: "image_url", image_url: { url: dataUrl(file) } });
const user = (part: object) => ({ role: "user", content: [part] });
const CALL = { role: "assistant", tool_calls: [{ id: "1", function: { name: "read", arguments: "{}" } }] };
const inToolResult = (part: object) => [
  { role: "user", content: "look" },
  CALL,
  { role: "tool", tool_call_id: "1", content: [part] },
];
const inEarlierTurn = (part: object) => [
  user(part),
  { role: "assistant", content: "ok" },
  { role: "user", content: "go" },
];
const promptOf = async (server: Server, messages: object[]) =>
  (await server.json("/apply-template", { messages })).prompt;

describe.each([
  ["an image on a text model", blind, image(disc("red")), /sees no images.*last user message/],
  ["a cut-off image", seeing, image(png(8, 8)), /cannot be decoded/],
  ["an SVG", seeing, image(Buffer.from('<svg width="1" height="1"/>')), /is not a PNG/],
  ["a link", seeing, { type: "image_url", image_url: { url: "file:///no/such.png" } }, /reads no file/],
  ["an upload's id", blind, { type: "file", file: { file_id: "file-1" } }, /is not base64 data/],
  ["a scan", blind, { type: "file", file: { file_data: dataUrl(pdf([""])) } }, /holds no text/],
  ["empty audio", blind, { type: "input_audio", input_audio: { data: "", format: "wav" } }, /is not WAV, MP3 or FLAC/],
])("%s", (_, server, part, cause) => {
  test("is refused in the last user message", async () => {
    const response = await server.post(CHAT, { messages: [user(part)], max_tokens: 1 });
    expect([response.status, await response.text()]).toEqual([400, expect.stringMatching(cause)]);
  });

  test("becomes a note and a warning in a tool's result or an earlier turn", async () => {
    for (const messages of [inToolResult(part), inEarlierTurn(part), [user(part), ...inToolResult(part).slice(1)]]) {
      const { status, headers } = await server.post(CHAT, { messages, max_tokens: 1 });
      expect([status, headers.get("x-engine-warning")]).toEqual([200, expect.stringContaining("a note stands in")]);
      expect(await promptOf(server, messages)).toContain("[An attachment was left out: it is ");
    }
  });
});

test("a PDF is read as its text, through each dialect's client", async () => {
  const file = pdf(["The answer is 42."]);
  const data = file.toString("base64");
  const file_data = `data:application/pdf;base64,${data}`;
  const part = { type: "file", file: { filename: "a.pdf", file_data } } as const;
  const text = "[File: a.pdf]\n[Page 1]\nThe answer is 42.";
  expect(await promptOf(blind, [user(part)])).toContain(text);

  const plain = await blind.json(CHAT, { messages: [{ role: "user", content: text }], max_tokens: 1 });
  const model = "any";
  const chat = await blind.openai.chat.completions.create({
    model,
    max_tokens: 1,
    messages: [{ role: "user", content: [part] }],
  });
  const response = await blind.openai.responses.create({
    model,
    max_output_tokens: 1,
    input: [{ role: "user", content: [{ type: "input_file", filename: "a.pdf", file_data }] }],
  });
  const source = { type: "base64", media_type: "application/pdf", data } as const;
  const counted = await new Anthropic({ baseURL: blind.url, apiKey: "none" }).messages.countTokens({
    model,
    messages: [{ role: "user", content: [{ type: "document", title: "a.pdf", source }] }],
  });
  const sizes = [chat.usage?.prompt_tokens, response.usage?.input_tokens, counted.input_tokens];
  expect(sizes).toEqual(Array(3).fill(plain.usage.prompt_tokens));
});

test("a text file is read, without its byte order mark", async () => {
  const file = { file_data: Buffer.from("\ufeffa,é").toString("base64") };
  expect(await promptOf(blind, [user({ type: "file", file })])).toContain("user\na,é");
});

describe("a model that sees", () => {
  const picture = disc("blue", 128, 64);
  async function seen(file: Buffer) {
    const body = { messages: [user(image(file))], max_tokens: 1, temperature: 0, logprobs: true, cache_prompt: false };
    return (await seeing.json(CHAT, body)).choices[0].logprobs;
  }

  test("takes a lossless WebP for the same picture", async () => {
    expect(await seen(await new Bun.Image(picture).webp({ lossless: true }).buffer())).toEqual(await seen(picture));
    expect(await seen(disc("red", 128, 64))).not.toEqual(await seen(picture));
  });

  test("turns a JPEG as its EXIF says", async () => {
    const sideways = await new Bun.Image(picture).jpeg().buffer();
    // An APP1 segment with one TIFF entry: orientation (0x0112) 6, a quarter turn clockwise.
    const exif = Buffer.from(
      "ffe10022457869660000" + "4d4d002a00000008" + "0001011200030000000100060000" + "00000000",
      "hex",
    );
    const tagged = Buffer.concat([sideways.subarray(0, 2), exif, sideways.subarray(2)]);
    const upright = await new Bun.Image(sideways).rotate(90).jpeg({ quality: 95 }).buffer();
    expect(await seen(tagged)).toEqual(await seen(upright));
    expect(await seen(tagged)).not.toEqual(await seen(sideways));
  });

  /** A TIFF header and one entry: an orientation. */
  const exifOf = (orientation: number) =>
    Buffer.from(`49492a0008000000010012010300010000000${orientation}00000000000000`, "hex");

  // The corner shows each turn and mirroring. The stored image is given for each of EXIF's orientations from 2 to 8.
  const corner = (x: number, y: number) => (x < 16 && y < 32 ? [0, 0, 0, 255] : [255, 200, 0, 255]);
  test.each([
    [2, (x, y) => corner(63 - x, y)],
    [3, (x, y) => corner(63 - x, 63 - y)],
    [4, (x, y) => corner(x, 63 - y)],
    [5, (x, y) => corner(y, x)],
    [6, (x, y) => corner(63 - y, x)],
    [7, (x, y) => corner(63 - y, 63 - x)],
    [8, (x, y) => corner(y, 63 - x)],
  ])("turns a PNG and a WebP whose orientation is %d", async (orientation, stored) => {
    const upright = await seen(drawnPng(corner));
    expect(await seen(drawnPng(stored))).not.toEqual(upright);
    expect(await seen(drawnPng(stored, exifOf(orientation)))).toEqual(upright);
    if (orientation === 6) expect(await seen(await webpWithExif(drawnPng(stored), exifOf(6)))).toEqual(upright);
  });

  const [BLACK, WHITE, GREY, CLEAR] = [
    [0, 0, 0, 255],
    [255, 255, 255, 255],
    [128, 128, 128, 255],
    [0, 0, 0, 0],
  ];
  test.each([
    ["black on white", [BLACK, BLACK], WHITE],
    ["white on black", [WHITE, WHITE], BLACK],
    ["both on grey", [BLACK, WHITE], GREY],
  ])("lays a transparent image on a background that shows it: %s", async (_, inks, background) => {
    const bars = (paper: number[]) => drawnPng((x, y) => (x % 16 < 4 ? inks[y >> 5] : paper));
    expect(await seen(bars(CLEAR))).toEqual(await seen(bars(background)));
    expect(await seen(await new Bun.Image(bars(CLEAR)).webp({ lossless: true }).buffer())).toEqual(
      await seen(bars(background)),
    );
  });

  test("sees an image in a tool's result", async () => {
    expect(await promptOf(seeing, inToolResult(image(picture)))).toContain("<__media__>");
  });
});
