// Each kind of process imports its own code alone, which keeps the children small and quick to start.
const args = process.argv.slice(2);

if (args[0] === "__chat") await (await import("./chat/child.ts")).runChatChild();
else await (await import("./cli/run.ts")).runCommandLine(args);

export {};
