export async function runChatChild(): Promise<void> {
  throw new Error("the chat process is not written yet");
}
