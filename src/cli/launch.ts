import { flagCommand } from "./flags/command.ts";
import { flag } from "./flags/flag.ts";
import { MEMORY } from "./flags/model-flags.ts";
import { text, toggle } from "./flags/readers.ts";
import { ADDRESS, addressOf } from "./running-server.ts";

const OPTIONS = {
  url: ADDRESS.url,
  // An agent needs no administrator's key, so it gets none by default.
  apiKey: flag("--api-key ENGINE_API_KEY", text("KEY"), "The server's key (default: ENGINE_API_KEY)"),
  standalone: flag("--standalone", toggle, "Start a server for this agent, without looking for one that runs"),
  contextSize: MEMORY.contextSize,
  print: flag("--print", toggle, "Print the agent's settings and command line, and start nothing"),
};

export const launch = flagCommand({
  name: "launch",
  summary: "Start a coding agent on a local model",
  usage: "AGENT [MODEL] [flags] [-- ARGUMENTS]",
  operands: {
    AGENT: "claude, codex, opencode, qwen or aider",
    "[MODEL]": "Default: one that is loaded, or else the best that is downloaded",
  },
  passesOn: true,
  examples: [
    ["engine launch claude", "Use the running server, or else start one for as long as the agent runs"],
    ["engine launch codex qwen3.8:27b -- resume", "What follows -- goes to the agent"],
  ],
  flags: { Options: OPTIONS },
  async run(flags, agent, model?: string) {
    const { launchAgent } = await import("./launch/launch-agent.ts");
    const address = { ...addressOf(flags), key: flags.get(OPTIONS.apiKey) };
    const ways = { standalone: flags.get(OPTIONS.standalone), print: flags.get(OPTIONS.print) };
    process.exit(await launchAgent({ agent, model, address, args: flags.passedOn, ...ways }, flags));
  },
});
