// Each kind of process imports its own code alone, which keeps the children small and quick to start.
const args = process.argv.slice(2);

if (!Bun.isMainThread) await (await import("./worker/tokenizer-thread.ts")).runTokenizerThread();
else if (args[0] === "__worker") (await import("./worker/main.ts")).runWorker();
else if (args[0] === "__chat") await (await import("./chat/child.ts")).runChatChild();
else if (args[0] === "__convert") await (await import("./chat/attachments/child.ts")).runConvertChild(args[1]);
else await (await import("./cli/run.ts")).runCommandLine(args);

export {};
