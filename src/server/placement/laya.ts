import { DEFAULT_SETTINGS, type ModelSettings } from "../../common/inference/settings.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import type { Metadata } from "../../models/gguf/metadata.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { BUILT_IN, embeddedRuntime } from "../../runtime/embedded.ts";
import { ChatProcess } from "../chat/native/process.ts";
import { byRules, type Classification, type Classifier } from "../routing/classes.ts";
import { Trial } from "../supervisor/trial.ts";
import { onFirstPresent } from "./first-present.ts";

/** What the model is asked. It is short enough that no Laya model has to cut it. */
export const QUESTION = {
  type: "choice",
  instructions: "What kind of answer does this request need?",
  options: [
    { key: "code", description: "source code or help with it" },
    { key: "prose", description: "an explanation or a longer text" },
    { key: "short", description: "a few words or one sentence" },
  ],
} as const;

/** Room for the question and for any text too short to be a long document. */
const CELLS = 1536;

const STATE = "\u{f0000}";

/** Classes requests with a Laya decision model, in a worker of its own on the CPU. */
export async function openLaya(path: string): Promise<Classifier> {
  const { metadata } = await readGguf(path);
  const prefix = `${metadata.string("general.architecture")}.decision`;
  const template = metadata.string("tokenizer.chat_template.systemone");
  if (metadata.string(`${prefix}.type`) !== "laya" || !template) {
    throw new UserError(`--laya-model ${path} is not a Laya decision model: give one whose decision type is laya`);
  }
  const [before = "", after = ""] = (await render(template)).split(STATE);
  const settings: ModelSettings = {
    ...DEFAULT_SETTINGS,
    path,
    task: "embed",
    device: "cpu",
    runtime: BUILT_IN,
    contextSize: CELLS,
  };
  const trial = await onFirstPresent(settings, (spec) => Trial.open(spec, CELLS));
  const frame = { before: await trial.tokenize(before, true), after: await trial.tokenize(after, true) };
  const marker = metadata.number("tokenizer.ggml.mask_token_id");
  const markers = frame.before.flatMap((token, index) => (token === marker ? index : []));
  const stop = () => trial[Symbol.asyncDispose]();
  if (markers.length !== QUESTION.options.length) {
    await stop();
    throw new UserError(`--laya-model ${path} has a template that does not mark each option: convert it again`);
  }

  async function ask(text: string): Promise<Classification> {
    const tokens = [...frame.before, ...(await trial.tokenize(text)), ...frame.after];
    const [rows = new Float32Array()] = await trial.compute([{ slot: 0, position: 0, tokens, rows: tokens.length }]);
    // Each token has a score for each type of question, and a choice's is the first.
    const scores = markers.map((index) => rows[(index * rows.length) / tokens.length] ?? Number.NaN);
    return choose(scores, temperatureOf(metadata, prefix));
  }

  let failed = false;
  return {
    stop,
    classify: (text) =>
      ask(text).catch((error) => {
        if (!failed) log.warn(`the Laya model failed, so rules class requests instead: ${messageOf(error)}`);
        failed = true;
        return byRules(text);
      }),
  };
}

/** The prompt, with `STATE` where the request's text goes. */
async function render(source: string): Promise<string> {
  const chat = new ChatProcess(selfCommand("__chat", (await embeddedRuntime()).folder));
  try {
    const { prompt } = await chat.call("render", {
      template: { source, bos: "", eos: "" },
      variables: { ...QUESTION, options: QUESTION.options.map((option) => ({ ...option })), state: STATE },
      messages: [{ role: "user", content: "" }],
      ...{ tools: [], toolChoice: "none", parallelToolCalls: false },
      ...{ ending: "closed", thinking: false, separateReasoning: false },
    });
    return prompt;
  } catch (error) {
    throw new UserError(`the template of --laya-model is broken: ${messageOf(error)}`);
  } finally {
    await chat.stop();
  }
}

/** A model is calibrated for each type of question and, where it says so, for three to five options. */
function temperatureOf(metadata: Metadata, prefix: string): number {
  return metadata.number(`${prefix}.temperature.choice.3_5`) ?? metadata.number(`${prefix}.temperature.choice`) ?? 1;
}

function choose(scores: number[], temperature: number): Classification {
  const highest = Math.max(...scores);
  const option = QUESTION.options[scores.indexOf(highest)];
  if (!option) throw new Error("its scores are not numbers");
  const probability = 1 / scores.reduce((sum, score) => sum + Math.exp((score - highest) / temperature), 0);
  const chance = 1 / scores.length;
  return { requestClass: option.key, confidence: (probability - chance) / (1 - chance) };
}
