// Builds llama-server and llama.cpp's tools from our pin, and prints their folder: npm run peer -- [--patched]
import { parseArgs } from "node:util";
import { buildPatchedPeer, buildPeer } from "./build/peer.ts";
import { script } from "./build/shell.ts";

const { values } = parseArgs({ options: { patched: { type: "boolean", default: false } } });

await script(async () => console.log(await (values.patched ? buildPatchedPeer({ vulkan: true }) : buildPeer())));
