import { existsSync } from "node:fs";
import { serveChat } from "../runtime/chat/serve.ts";

/** The chat process, `engine __chat RUNTIME_FOLDER`. It holds llama.cpp's templates and parsers, and no model. */
export async function runChatChild(): Promise<void> {
  const folder = process.argv[3] ?? "";
  // The cache folder may have been emptied since the server started.
  serveChat(existsSync(folder) ? folder : (await (await import("../runtime/embedded.ts")).embeddedRuntime()).folder);
}
