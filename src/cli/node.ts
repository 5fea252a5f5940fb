import { flagCommand } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import * as read from "./flags/readers.ts";

// These flags read no variables, because a LLAMA_ARG_HOST meant for a server with keys would expose a node, which has
// none.
const OPTIONS = {
  host: flag("-H --host", read.text("HOST"), "The IPv4 address to listen on (default: 127.0.0.1)"),
  port: flag("-p --port", read.integer(0, 65_535, "PORT"), "0 takes a free one (default: 50052)"),
  device: flag("-d --device", read.text("DEVICE"), "What to offer, by a name from `engine devices` (default: auto)"),
  runtime: flag("--runtime", read.text("NAME"), "The llama.cpp build to run on (default: the one with the device)"),
  threads: flag("-t --threads", read.integer(1, 512), "CPU threads"),
  cache: flag("--cache !--no-cache", read.toggle, "Keep weights on disk, so that they are sent once (default: on)"),
  cacheDisk: flag("--cache-disk", read.mebibytes, "Disk for those (default: half of what is free, up to 128 GiB)"),
};

export const node = flagCommand({
  name: "node",
  summary: "Offer this machine's devices to engine serve --rpc",
  examples: [
    ["engine node --host 10.0.0.2", "On each machine that lends its devices"],
    ["engine serve -m model.gguf --rpc 10.0.0.2:50052", "On the machine that has the model"],
  ],
  flags: { Options: OPTIONS },
  epilogue: "A node has no authentication and no encryption: listen only on a network where you trust every machine.",
  async run(flags) {
    await (await import("./node/run-node.ts")).runNode({
      host: flags.get(OPTIONS.host) ?? "127.0.0.1",
      port: flags.get(OPTIONS.port) ?? 50_052,
      device: flags.get(OPTIONS.device) ?? "auto",
      runtime: flags.get(OPTIONS.runtime),
      threads: flags.get(OPTIONS.threads),
      cache: flags.get(OPTIONS.cache),
      cacheBytes: flags.get(OPTIONS.cacheDisk),
    });
  },
});
