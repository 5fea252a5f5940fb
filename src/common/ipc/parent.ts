import { writeSync } from "node:fs";
import { answer, type Call, type Handlers, type Methods } from "./calls.ts";
import { frameReader, frames } from "./frames.ts";

/**
 * The descriptor that a child reads its first channel from. It writes to the next, since on Windows a read of a pipe
 * holds up a write to it. Standard output would not do, since native code prints to it.
 */
export const FIRST_CHANNEL = 3;

/** Returns once the messages have left this process, so that a crash which follows cannot lose them. */
export function sendToParent(messages: readonly unknown[], descriptor = FIRST_CHANNEL): void {
  const bytes = frames(messages);
  for (let written = 0; written < bytes.length; ) written += writeSync(descriptor + 1, bytes, written);
}

/** Passes on the parent's messages, and ends this process when the parent has gone. */
export async function listenToParent<Message>(
  receive: (message: Message) => void,
  descriptor = FIRST_CHANNEL,
): Promise<void> {
  const read = frameReader(receive);
  for await (const chunk of Bun.file(descriptor).stream()) read(chunk);
  // An orderly exit would run the destructors of a driver, which can hang.
  process.kill(process.pid, "SIGKILL");
}

/** The whole life of a child, or of a thread, that does nothing but answer calls. */
export function answerParent<T extends Methods<T>>(handlers: Handlers<T>, descriptor = FIRST_CHANNEL): Promise<void> {
  return listenToParent(async (call: Call) => sendToParent([await answer(handlers, call)], descriptor), descriptor);
}
