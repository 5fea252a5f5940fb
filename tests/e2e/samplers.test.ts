import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { type Server, startServer } from "../support/engine.ts";
import { PEER_KERNELS, startPeer } from "../support/peer.ts";
import { realModel } from "../support/real-models.ts";

const PROMPT = "one two three, one two three, one two";

describe("beside llama-server, on a real model", () => {
  let server: Server;
  let peer: Awaited<ReturnType<typeof startPeer>>;
  beforeAll(async () => {
    const flags = ["-m", (await realModel("chat")).path, "-c", "1024"];
    [server, peer] = await Promise.all([startServer([...flags, ...PEER_KERNELS]), startPeer(flags)]);
  });
  afterAll(() => Promise.all([server.stop(), peer.stop()]));

  test.each([
    { dry_multiplier: 2 },
    { dry_multiplier: 2, dry_sequence_breakers: [","], dry_allowed_length: 1 },
    { xtc_probability: 1, xtc_threshold: 0.005 },
    { top_n_sigma: 0.7 },
    { dynatemp_range: 1, dynatemp_exponent: 0.5 },
    { mirostat: 1 },
    { mirostat: 2 },
    { samplers: "tkp", top_p: 0.7 },
    { samplers: ["top_k", "penalties", "temperature"], top_k: 5, repeat_penalty: 1.5 },
    { top_p: 0.1, min_keep: 4 },
  ])("%j leaves the same probabilities", async (sampling) => {
    const body = {
      prompt: PROMPT,
      n_predict: 1,
      temperature: 1.5,
      min_p: 0,
      seed: 3,
      n_probs: 4,
      post_sampling_probs: true,
      cache_prompt: false,
    };
    const left = async (from, fields) =>
      (await from.json("/completion", { ...body, ...fields })).completion_probabilities[0].top_probs;
    const [ours, theirs, usual] = [await left(server, sampling), await left(peer, sampling), await left(server, {})];
    expect(ours.map(({ id }) => id)).toEqual(theirs.map(({ id }) => id));
    for (const [rank, { prob }] of ours.entries()) expect(Math.abs(prob - theirs[rank].prob)).toBeLessThan(0.01);
    expect(ours).not.toEqual(usual);
  });

  test("DRY follows the reply, and n_indent ends it where llama-server does", async () => {
    const code = "def add(a, b):\n    total = a + b\n   ";
    for (const fields of [
      { prompt: PROMPT, dry_multiplier: 3 },
      { prompt: code, n_indent: 4 },
    ]) {
      const body = {
        ...fields,
        n_predict: 16,
        temperature: 0,
        response_fields: ["content", "stop_type", "timings/cache_n"],
        cache_prompt: false,
      };
      const [ours, theirs] = [await server.json("/completion", body), await peer.json("/completion", body)];
      expect({ ...ours, content: ours.content.trimEnd() }).toEqual({ ...theirs, content: theirs.content.trimEnd() });
    }
  });

  test("echo gives each prompt token the log-probability that generating it has", async () => {
    const { tokens } = await server.json("/tokenize", { content: `<|im_end|>${PROMPT} `.repeat(8) });
    const asked = { model: "", max_tokens: 1, temperature: 0, logprobs: 1 };
    const { choices, usage } = await server.openai.completions.create({ ...asked, prompt: [tokens], echo: true });
    const { token_logprobs: scores, top_logprobs: tops, tokens: texts, text_offset: offsets } = choices[0].logprobs;
    expect([scores.length, scores[0], tops[0], usage.completion_tokens]).toEqual([tokens.length + 1, null, null, 1]);
    const echoed = texts.slice(0, -1);
    expect(echoed.map((text, at) => choices[0].text.slice(offsets[at], offsets[at] + text.length))).toEqual(echoed);
    for (const at of [1, 13, 60, tokens.length - 1]) {
      const forced = { prompt: tokens.slice(0, at), n_predict: 1, n_probs: 1, logit_bias: [[tokens[at], 1000]] };
      // A cached part would change the batch, and with it the rounding.
      const [{ logprob }] = (await peer.json("/completion", { ...forced, cache_prompt: false }))
        .completion_probabilities;
      // Ours are scored 64 to a batch. Its own batch size moves llama-server's for an unlikely token by 0.03.
      expect(Math.abs(scores[at] - logprob)).toBeLessThan(0.1);
    }
  });
});
