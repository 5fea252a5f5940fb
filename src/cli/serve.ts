import { CHAT_FLAGS } from "./flags/chat-flags.ts";
import { flagCommand } from "./flags/command.ts";
import { MODEL_FLAGS, SOURCE } from "./flags/model-flags.ts";
import { MANY, SERVER } from "./flags/server-flags.ts";

export const SERVE_FLAGS = { Model: SOURCE, Server: SERVER, "Many models": MANY, ...MODEL_FLAGS, ...CHAT_FLAGS };

export const serve = flagCommand({
  name: "serve",
  summary: "Serve models through OpenAI's, Anthropic's, Ollama's and llama-server's APIs",
  usage: "[MODEL | -m PATH | -hf REPO[:QUANT] | --models DIR | --config FILE] [flags]",
  examples: [
    ["engine serve", "Offer every downloaded model, and load whichever a request names"],
    ["engine serve -hf Qwen/Qwen3-0.6B-GGUF", "Download a model and serve it on http://127.0.0.1:8000"],
    ["engine serve -m model.gguf -c 65536 -np 8 -ctk q8_0 -ctv q8_0", "Eight requests at once, in less memory"],
    ["engine serve --models ~/models", "The same for the models of a folder"],
  ],
  flags: SERVE_FLAGS,
  epilogue:
    "Flags are spelt as llama-server spells them, and its LLAMA_ARG_* variables work. Of its other flags, those " +
    "that cannot change a reply are ignored with a warning, and the rest are refused.",
  async run(flags) {
    if (flags.get(SERVER.printBackend)) await (await import("./serve/print-backend.ts")).printBackend(flags);
    else await (await import("./serve/run-server.ts")).runServer(flags);
  },
});
