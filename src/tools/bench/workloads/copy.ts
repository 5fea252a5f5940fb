import { decodeRate, type Workload } from "./workload.ts";

const WORD = " river";
const PROMPT = 256;
const REPLY = 1024;
/** The largest bias that OpenAI's API allows. */
const FORCING = 100;

/** A reply that copies its prompt whatever the weights are, so that every draft from the context is accepted. */
export const copy: Workload = {
  streams: 1,
  async run({ client }) {
    const prompt = WORD.repeat(PROMPT);
    // The bias names the token by its id where possible. Some servers refuse text, and some tokenizers split it into a
    // space and the word.
    const token = (await client.tokenize(prompt))?.at(-1) ?? WORD;
    const reply = await client.complete(prompt, REPLY, { logitBias: { [token]: FORCING } });
    if (reply.text.trim() !== WORD.repeat(REPLY).trim()) {
      throw new Error(
        `the reply does not repeat "${WORD}": the server ignores logit_bias, or the word is not one token`,
      );
    }
    return [decodeRate(reply)];
  },
};
