import type { Generation } from "../../../src/common/inference/generation.ts";
import { Vocabulary } from "../../../src/common/inference/vocabulary.ts";
import { Core } from "../../../src/runtime/core/core.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { Sampler } from "../../../src/runtime/core/sampler.ts";
import { embeddedRuntime } from "../../../src/runtime/embedded.ts";
import { openChat } from "../../../src/server/chat/open.ts";
import type { Conversation, OutputFormat } from "../../../src/server/chat/types.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { collect, InferenceDouble, SETTINGS, templateSource } from "./double.ts";

const core = new Core((await embeddedRuntime()).folder);
core.loadCpu();
const native = Model.load(core, { path: await syntheticModel("dense"), devices: [], only: "vocabulary" });
const vocabulary = new Vocabulary(native.vocabulary());
const END = vocabulary.special.eos;

/** Whether the real sampler lets a model write these tokens and then end. */
function admits(generation: Generation, tokens: number[]): boolean {
  const logits = new Float32Array(vocabulary.size);
  try {
    using sampler = new Sampler(native, { ...generation, sampling: { ...generation.sampling, temperature: 0 } }, [], 0);
    return [...tokens, END].every(
      (token) => sampler.sample(logits.fill(0).fill(100, token, token + 1))[0].token === token,
    );
  } catch {
    return false;
  }
}

/** A template over a double of the model, whose replies are also put to the real sampler's grammar. */
export async function checkedChat(name: string) {
  const model = new InferenceDouble({ templates: { chat: await templateSource(name) } }, vocabulary);
  // Token N is byte N here too. The control tokens are spelt out, since the parser is not told of them.
  model.encode = (text) => [...Buffer.from(text)];
  const chat = await openChat(model, SETTINGS);
  return {
    chat,
    /** How the reply `text` to `input` is read, and whether the grammar allows it. */
    async read(input: Conversation, text: string) {
      const tokens = model.encode(text, false);
      model.steps = [[...tokens, END]];
      const reply = await collect(await chat.reply({ input, sampling: {} }, new AbortController().signal));
      const generation = model.generations.at(-1);
      return {
        ...reply,
        generation,
        admitted: admits(generation, tokens),
        prompt: vocabulary.text(generation.prompt.tokens),
      };
    },
    /** Says of any text whether the grammar of this request allows it as the whole reply. */
    async admitter(input: Conversation, format?: OutputFormat) {
      await chat.reply({ input, format, sampling: {} }, new AbortController().signal);
      const generation = model.generations.at(-1);
      return (text: string) => admits(generation, model.encode(text, false));
    },
    [Symbol.asyncDispose]: () => chat.stop(),
  };
}
