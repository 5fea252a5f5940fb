// Each kind of process imports its own code alone, which keeps the children small and quick to start.
const args = process.argv.slice(2);

/** The children that work for a server, and that it ends when it stops. */
const SERVING_CHILDREN = ["__worker", "__chat", "__probe", "__speech", "__validate"];
if (Bun.isMainThread && SERVING_CHILDREN.includes(args[0] ?? "")) {
  (await import("./common/system/signals.ts")).leaveStoppingToParent();
}

if (!Bun.isMainThread) await (await import("./worker/tokenizer-thread.ts")).runTokenizerThread();
else if (args[0] === "__worker") await (await import("./worker/main.ts")).runWorker();
else if (args[0] === "__chat") await (await import("./children/chat.ts")).runChatChild();
else if (args[0] === "__convert") await (await import("./children/convert.ts")).runConvertChild();
else if (args[0] === "__validate") await (await import("./children/validate.ts")).runValidateChild();
else if (args[0] === "__quantize") await (await import("./children/quantize.ts")).runQuantizeChild();
else if (args[0] === "__probe") await (await import("./children/probe.ts")).runProbeChild();
else if (args[0] === "__speech") await (await import("./children/speech.ts")).runSpeechChild();
else if (args[0] === "__layout") (await import("./children/layout.ts")).runLayoutChild();
else if (args[0] === "__keeper") await (await import("./children/keeper.ts")).runKeeper();
else if (args[0] === "__node") await (await import("./children/node.ts")).runNodeChild();
else await (await import("./cli/run.ts")).runCommandLine(args);

export {};
