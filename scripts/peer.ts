// Builds llama-server and llama.cpp's tools from our pin, and prints their folder.
import { buildPeer } from "./build/llama.ts";
import { script } from "./build/shell.ts";

await script(async () => console.log(await buildPeer()));
