import { constants } from "node:os";
import { RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { stopSignals } from "../../common/system/signals.ts";
import type { NativeModel } from "../../server/serving/native-model.ts";
import { Dialogue, type Ending } from "./dialogue.ts";
import { Keyboard } from "./keyboard.ts";
import { Screen } from "./screen.ts";

/** As on Linux, since Windows has no number for it. */
const SIGPIPE = 13;

const CUT_OFF = "the reply was cut off by --n-predict or --ctx-size";

/** Loads a model, talks to it, stops it and gives the exit code. A `prompt` gets one answer, and no chat follows. */
export async function chatInTerminal(
  load: (signal: AbortSignal) => Promise<NativeModel>,
  name: string,
  prompt?: string,
): Promise<number> {
  const signal = endingSignal();
  try {
    const model = await load(signal);
    const { inference, chat } = model.internals;
    try {
      if (!inference.facts.generates)
        throw new UserError(`${name} embeds or reranks, and cannot chat: use engine serve`);
      const screen = new Screen(process.stdout, process.stderr);
      const dialogue = new Dialogue(chat, screen);
      if (prompt === undefined) await converse(dialogue, screen, signal);
      else if ((await dialogue.say(prompt, signal))?.finish.reason === "length") log.warn(CUT_OFF);
    } finally {
      await model.stop();
    }
  } catch (error) {
    if (!signal.aborted) throw error instanceof RequestError ? new UserError(error.message) : error;
  }
  return signal.aborted ? signal.reason.exitCode : 0;
}

async function converse(dialogue: Dialogue, screen: Screen, ended: AbortSignal): Promise<void> {
  const keyboard = new Keyboard();
  screen.note("Ctrl-C stops a reply, /new starts again and Ctrl-D leaves.");
  while (!ended.aborted) {
    screen.note("");
    const text = await keyboard.read(ended);
    if (text === undefined) return screen.note("");
    if (text.trim() === "") continue;
    if (text.trim() === "/new") {
      dialogue.forget();
      screen.note("A new conversation.");
      continue;
    }
    try {
      screen.note(summary(await keyboard.untilInterrupted((key) => dialogue.say(text, AbortSignal.any([key, ended])))));
    } catch (error) {
      if (!(error instanceof RequestError)) throw error;
      log.error(error.failure === "overflow" ? `${error.message} (/new starts again)` : error.message);
    }
  }
}

function summary(ending?: Ending): string {
  if (!ending) return "[stopped]";
  const { generatedTokens, generationMs } = ending.usage;
  // The first token comes with the prompt, so its time is not in `generationMs`.
  const speed = generationMs > 0 ? `, ${((1000 * (generatedTokens - 1)) / generationMs).toFixed(1)} tok/s` : "";
  const count = `${generatedTokens} ${generatedTokens === 1 ? "token" : "tokens"}`;
  return `[${count}${speed}${ending.finish.reason === "length" ? `: ${CUT_OFF}` : ""}]`;
}

/** Aborts on a signal, or when the reader of the answer has left as `head` does, with the shell's code for that. */
function endingSignal(): AbortSignal {
  const ending = new AbortController();
  const end = (name: string, number: number) => ending.abort(new UserError(`ended by ${name}`, 128 + number));
  for (const name of stopSignals()) process.on(name, () => end(name, constants.signals[name]));
  process.stdout.on("error", () => end("SIGPIPE", SIGPIPE));
  return ending.signal;
}
