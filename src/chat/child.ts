import { serveChat } from "../runtime/chat/serve.ts";

/** The chat process, `engine __chat RUNTIME_FOLDER`. It holds llama.cpp's templates and parsers, and no model. */
export async function runChatChild(): Promise<void> {
  serveChat(process.argv[3] ?? "");
}
