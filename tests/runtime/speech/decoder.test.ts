import { describe, expect, test } from "bun:test";
import { embeddedRuntime } from "../../../src/runtime/embedded.ts";
import { Decoder } from "../../../src/runtime/speech/decoder.ts";
import { SAMPLES_PER_SECOND } from "../../../src/runtime/speech/recording.ts";
import { NO_VOICE, spoken } from "../../support/speech.ts";

describe.skipIf(NO_VOICE)("a recording is decoded whole", async () => {
  const decoder = new Decoder((await embeddedRuntime()).folder);
  const said = async (ending: string, options = "") =>
    Buffer.from(await (await spoken("The weather is very nice", ending, options.match(/\S+/g) ?? [])).bytes());

  async function measure(file: Uint8Array) {
    const samples = (await Array.fromAsync(decoder.samples(file, 1))).flatMap((block) => [...block]);
    return { seconds: samples.length / SAMPLES_PER_SECOND, energy: samples.reduce((sum, each) => sum + each ** 2, 0) };
  }

  async function expectCopies(file: Uint8Array, copies: number) {
    const [plain, { seconds, energy }] = [await measure(await said("wav")), await measure(file)];
    expect(seconds / plain.seconds / copies).toBeWithin(0.98, 1.12);
    // ffmpeg halves the energy when it spreads one channel over two.
    expect(energy / plain.energy / copies).toBeWithin(0.35, 1.1);
  }

  const OPPOSED = "-af pan=stereo|c0=c0|c1=-1*c0";
  test.each([
    ["wav", "-rf64 always"],
    ["wav", "-ar 8000 -c:a gsm_ms"],
    ["wav", "-ar 48000 -c:a pcm_s24le"],
    ["aac", "-write_id3v2 1"],
    ["wav", OPPOSED],
    ["mp3", OPPOSED],
    ["ogg", OPPOSED],
  ])("as %s with %s", async (ending, options) => expectCopies(await said(ending, options), 1));

  test.each([0, 2048])("from an unfinished WAV file that states %d bytes", async (length) => {
    const file = await said("wav");
    file.writeUInt32LE(length, 4);
    file.writeUInt32LE(length, file.indexOf("data") + 4);
    await expectCopies(file, 1);
  });

  test("from an unfinished RF64 file", async () =>
    expectCopies((await said("wav", "-rf64 always")).fill(0, 20, 44), 1));

  test.each(["mp3", "wav"])("from two %s files of different rates that were joined with cat", async (ending) => {
    await expectCopies(Buffer.concat([await said(ending), await said(ending, "-ar 44100 -ac 2")]), 2);
  });
});
