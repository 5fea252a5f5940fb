import { BridgeLibrary } from "../library.ts";
import { CHAT_SIGNATURES } from "./signatures.ts";

/** Answers template and parser calls on the channel to the parent, and blocks until that closes. */
export function serveChat(runtimeFolder: string): void {
  const library = new BridgeLibrary(runtimeFolder, "chat", CHAT_SIGNATURES);
  library.dieWithParent();
  library.call.engine_chat_serve();
}
