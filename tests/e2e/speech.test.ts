import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import { melFilters } from "../../src/models/import/families/mel-filters.ts";
import { doubleCommand, serveModels } from "../server/outside/rig.ts";
import { runEngine, type Server, scratchFolder, startServer, until } from "../support/engine.ts";
import { childrenOf, isRunning } from "../support/processes.ts";
import { realCheckpoint, realModel } from "../support/real-models.ts";
import { NO_VOICE, spoken, tone } from "../support/speech.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const SENTENCE = "The weather is very nice today";
const HEARD = /^The weather is very nice today\.?$/i;

test("the mel filters are those that Whisper was published with", async () => {
  const { mel_filters: rows } = await Bun.file(join(await realCheckpoint("speech"), "preprocessor_config.json")).json();
  const ours = melFilters(rows.length);
  expect(Math.max(...rows.flat().map((value, at) => Math.abs(value - ours[at])))).toBeLessThan(1e-7);
});

describe.skipIf(NO_VOICE)("Whisper, through OpenAI's client", () => {
  let server: Server;
  beforeAll(async () => {
    server = await startServer(["-m", (await realModel("speech")).path]);
  });
  afterAll(() => server.stop());
  const transcribe = (file: File, more = {}, options = {}) =>
    server.openai.audio.transcriptions.create({ model: "whisper-1", file, language: "en", ...more }, options);

  test.each([
    ["wav", "-ar 44100 -ac 2"],
    ["mp3", ""],
    ["flac", ""],
    ["ogg", ""],
    ["m4a", ""],
    ["webm", ""],
  ])("hears %s", async (ending, options) => {
    expect((await transcribe(await spoken(SENTENCE, ending, options.match(/\S+/g) ?? []))).text).toMatch(HEARD);
  });

  test("answers in each format, and finds the language", async () => {
    const file = await spoken(SENTENCE, "wav");
    expect((await transcribe(file, { response_format: "text" })).trim()).toMatch(HEARD);
    expect(await transcribe(file, { response_format: "srt" })).toMatch(
      /^1\n00:00:00,000 --> 00:00:0\d,\d{3}\nThe weather/,
    );
    expect(await transcribe(file, { response_format: "vtt" })).toMatch(
      /^WEBVTT\n\n00:00:00\.000 --> [\d:.]+\nThe weather/,
    );
    // The last language is tried first, so this makes the first guess wrong.
    await transcribe(file, { language: "de" });
    const whole = await transcribe(file, {
      response_format: "verbose_json",
      timestamp_granularities: ["word"],
      language: undefined,
    });
    expect(whole.language).toBe("english");
    expect(whole.duration).toBeCloseTo((file.size - 78) / 32_000, 1);
    expect(whole.words.map(({ word }) => word).join(" ")).toMatch(HEARD);
    const times = whole.words.flatMap(({ start, end }) => [start, end]);
    expect(times).toEqual(times.toSorted((a, b) => a - b));
    expect(times.at(-1)).toBeLessThanOrEqual(whole.duration);
  });

  test("hears a WAV file that states too great a length, as one written to a pipe does", async () => {
    const bytes = Buffer.from(await (await spoken(SENTENCE, "wav")).bytes());
    bytes.writeUInt32LE(2 ** 31 - 2, bytes.indexOf("data") + 4);
    expect((await transcribe(new File([bytes], "piped.wav"))).text).toMatch(HEARD);
  });

  test("gives no text for silence or noise", async () => {
    const noise = await spoken("a", "wav", ["-af", "apad=whole_dur=5,aeval=0.01*(random(0)-0.5)"]);
    for (const file of [new File([tone(0, 40)], "silence.wav"), noise]) {
      expect(await transcribe(file, { response_format: "verbose_json" })).toMatchObject({ text: "", segments: [] });
    }
  });

  test("times speech from where it starts, also in noise", async () => {
    const file = await spoken(SENTENCE, "wav", ["-af", "adelay=35s,aeval=val(0)+0.01*(random(0)-0.5)"]);
    const { segments, words } = await transcribe(file, {
      response_format: "verbose_json",
      timestamp_granularities: ["word"],
    });
    expect(segments).toEqual([expect.objectContaining({ text: expect.stringMatching(/weather is very nice/) })]);
    for (const { start } of [segments[0], words[0]]) expect(start).toBeWithin(34.8, 35.5);
    expect(segments[0].no_speech_prob).toBeWithin(0.001, 0.3);
  });

  test("gives a recording of several passages its right times", async () => {
    const file = await spoken(SENTENCE, "ogg", ["-af", "adelay=330s"]);
    const { segments, duration } = await transcribe(file, { response_format: "verbose_json" });
    expect(duration).toBeWithin(331, 334);
    expect(segments.at(-1)).toMatchObject({ text: expect.stringMatching(/weather is very nice/i) });
    expect(segments.at(-1).start).toBeWithin(329.8, 330.5);
    expect(segments.at(-1).end).toBeWithin(331, 334);
  });

  test("says what is wrong with a request, and outlives one that is given up", async () => {
    const file = await spoken(SENTENCE, "wav");
    const refusal = (sent: File, more = {}) => transcribe(sent, more).catch((error) => error.message);
    expect(await refusal(new File(["#EXTM3U\nother.ts"], "a.m3u8"))).toContain("400 file holds no audio");
    expect(await refusal(new File([tone(440).subarray(0, 20)], "a.wav"))).toContain("it is damaged");
    expect(await refusal(file, { language: "xx" })).toContain("does not know its language");
    expect(await refusal(file, { response_format: "doc" })).toContain("response_format must be");
    const chat = await server.post("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }] });
    expect((await chat.json()).error.message).toContain("/v1/audio/transcriptions");

    const long = new File([tone(440, 600)], "long.wav");
    expect(await transcribe(long, {}, { signal: AbortSignal.timeout(1000) }).catch(String)).toContain("aborted");
    expect((await transcribe(file)).text).toMatch(HEARD);
    expect((await server.openai.models.list()).data[0].capabilities).toEqual(["transcription"]);
  });
});

describe.skipIf(NO_VOICE)("Whisper, when things go wrong", () => {
  const serve = async (flags: string[], env = {}) =>
    startServer(["-m", (await realModel("speech")).path, ...flags], { env });
  const transcribe = ({ openai }: Server, file: File, signal?: AbortSignal) =>
    openai.audio.transcriptions
      .create({ model: "whisper-1", file, language: "en" }, { signal })
      .then(({ text }) => text, String);
  const hasInCommand = (pid: number, word: string) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(word);
  /** Silence of a minute more than the limit, in a small file. */
  function overlong(ending: string, ...options: string[]): File {
    const input = [
      "-f",
      "lavfi",
      "-i",
      "anullsrc=r=100:cl=mono",
      "-t",
      `${241 * 60}`,
      "-c:a",
      "flac",
      "-frame_size",
      "1000",
    ];
    const path = join(scratchFolder(), `long.${ending}`);
    Bun.spawnSync(["ffmpeg", ...input, ...options, path]);
    return new File([readFileSync(path)], "long");
  }

  test("a recording over the limit is refused, and one for ffmpeg without waiting for the model", async () => {
    await using server = await serve([]);
    expect(await transcribe(server, overlong("flac"))).toContain("400 file is longer than 240 minutes");
    process.kill(childrenOf(server.child.pid)[0], "SIGSTOP");
    // Like a browser's, the second states no length.
    for (const file of [overlong("ogg"), overlong("mka", "-live", "1")])
      expect(await transcribe(server, file)).toContain("400 file is longer than 240 minutes");
  });

  test("SIGKILL during a conversion leaves no file and no ffmpeg", async () => {
    const TMPDIR = scratchFolder();
    await using server = await serve([], { TMPDIR });
    const [speech] = childrenOf(server.child.pid);
    void transcribe(server, await spoken(SENTENCE, "ogg", ["-af", "aloop=loop=300:size=48000"]));
    const ffmpeg = await until(() => childrenOf(speech).find((pid) => hasInCommand(pid, "ffmpeg")));
    expect(readlinkSync(`/proc/${ffmpeg}/fd/0`)).toMatch(RegExp(`^${TMPDIR}/.* \\(deleted\\)$`));
    server.child.kill("SIGKILL");
    await until(() => !isRunning(ffmpeg));
    expect(readdirSync(TMPDIR)).toEqual([]);
  });

  test("a transcription that hangs fails, and the next one gets a new process", async () => {
    await using server = await serve(["--watchdog", "5"]);
    const file = await spoken(SENTENCE, "wav");
    process.kill(childrenOf(server.child.pid)[0], "SIGSTOP");
    expect(await transcribe(server, file)).toContain("503 the speech model failed: it made no progress");
    expect(await transcribe(server, file)).toMatch(HEARD);
  });

  test("a load that hangs ends by itself, and at once for another model if its client has left", async () => {
    const whisper = { path: (await realModel("speech")).path };
    const models = { whisper, watched: { ...whisper, flags: "--watchdog 1" }, other: { command: doubleCommand() } };
    await using server = await serveModels(models, "--watchdog", "3600");
    async function hungLoad(model: string, signal?: AbortSignal) {
      const answer = server.post("/models/load", { model }, { signal }).then((response) => response.text(), String);
      const speech = await until(() => childrenOf(server.child.pid).find((pid) => hasInCommand(pid, "__speech")));
      process.kill(speech, "SIGSTOP");
      if (!readFileSync(`/proc/${speech}/maps`, "utf8").includes("libengine-speech")) return { answer, speech };
      // The signal may have come after the load.
      process.kill(speech, "SIGCONT");
      await server.json("/models/unload", { model });
      return hungLoad(model, signal);
    }
    expect(await (await hungLoad("watched")).answer).toContain("it made no progress for 3 s");

    const leave = new AbortController();
    const { speech } = await hungLoad("whisper", leave.signal);
    leave.abort();
    await server.json("/models/load", { model: "other" });
    expect(isRunning(speech)).toBe(false);
  });
});

test("a speech model is not taken for a language model", async () => {
  const { stderr } = await runEngine(["run", "-m", (await realModel("speech")).path, "Hi"]);
  expect(stderr).toContain("turns speech into text: use engine serve");
});

test("a model whose projector hears takes input_audio, and its reply hangs on the sound", async () => {
  const [model, projector] = [await syntheticModel("dense"), await syntheticModel("audio-projector")];
  await using server = await startServer(["-m", model, "--mmproj", projector, "-c", "4096"]);
  const ask = (bytes: Buffer) => {
    const sound = { type: "input_audio", input_audio: { data: bytes.toString("base64"), format: "wav" } };
    const messages = [{ role: "user", content: [sound, { type: "text", text: "What is this?" }] }];
    return server.openai.chat.completions.create({
      model: "",
      messages,
      max_tokens: 1,
      temperature: 0,
      logprobs: true,
    });
  };
  const [low, high, again] = [await ask(tone(200, 20)), await ask(tone(3000, 20)), await ask(tone(3000, 20))];
  const odds = (reply) => reply.choices[0].logprobs.content[0].logprob;
  expect(low.usage.prompt_tokens).toBeGreaterThan(750);
  expect(Math.abs(odds(low) - odds(high))).toBeGreaterThan(10 * Math.abs(odds(again) - odds(high)));
  expect(again.usage.prompt_tokens_details.cached_tokens).toBeGreaterThan(750);
  expect(await ask(tone(200).subarray(0, 20)).catch(String)).toContain("recording 1 cannot be decoded");
  expect((await (await fetch(`${server.url}/props`)).json()).modalities).toEqual({ vision: false, audio: true });
});
