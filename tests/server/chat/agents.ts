import type { Conversation, Message, Tool } from "../../../src/server/chat/types.ts";
import { conversation, parts, say } from "./double.ts";

const described = (type: string) => ({ type, description: "A value." });

export const TOOLS: Tool[] = [
  {
    name: "read",
    description: "Reads a file.",
    parameters: { type: "object", properties: { path: described("string") }, required: ["path"] },
  },
  {
    name: "read_lines",
    description: "Reads some lines.",
    parameters: {
      type: "object",
      properties: { count: described("integer"), path: described("string") },
      required: ["count", "path"],
    },
  },
];

export const IMAGE = { kind: "image", bytes: Uint8Array.of(1, 2, 3) } as const;

function calls(text: string, ...paths: string[]): Message {
  const toolCalls = paths.map((path) => ({
    id: `call_${path.toLowerCase()}`,
    name: "read",
    arguments: `{"path":"${path}"}`,
  }));
  return { role: "assistant", content: text ? parts(text) : [], reasoning: "I should look.", toolCalls };
}

function result(path: string, ...content: Message["content"]): Message {
  return { role: "tool", toolCallId: `call_${path.toLowerCase()}`, content };
}

/** Conversations shaped like those that agents send. Every word `KEEPnn` must reach the model. */
export const AGENTS: Record<string, Conversation> = {
  codex: conversation(
    [
      say("system", "KEEP01"),
      say("developer", "KEEP02", "KEEP03"),
      say("developer", "KEEP04", "KEEP05"),
      say("user", "KEEP06"),
      say("user", "KEEP07"),
      say("assistant", "KEEP08"),
      calls("", "KEEP09"),
      result("KEEP09", ...parts("KEEP10", "KEEP11"), IMAGE),
      say("assistant", "KEEP12"),
      say("developer", "KEEP13"),
      say("user", "KEEP14"),
    ],
    { tools: TOOLS },
  ),
  opencode: conversation(
    [
      say("system", "KEEP01"),
      say("system", "KEEP02"),
      say("user", "KEEP03", "KEEP04"),
      calls("KEEP05", "KEEP06", "KEEP07"),
      result("KEEP07", ...parts("KEEP08")),
      result("KEEP06", ...parts("KEEP09")),
      say("assistant", "KEEP10"),
      say("user", "KEEP11"),
      calls("KEEP12", "KEEP13"),
      result("KEEP13", ...parts("KEEP14")),
    ],
    { tools: TOOLS },
  ),
  "long task": conversation(
    [
      say("user", "KEEP1"),
      ...[2, 3, 4, 5, 6, 7, 8, 9].flatMap((round) => [
        calls(round % 3 === 0 ? `KEEP${round}0` : "", `KEEP${round}1`),
        result(`KEEP${round}1`, ...parts(`KEEP${round}2`)),
      ]),
    ],
    { tools: TOOLS },
  ),
  "qwen-code": conversation(
    [
      say("system", "KEEP01"),
      say("user", "KEEP02"),
      say("assistant", "KEEP03"),
      say("user", "KEEP04"),
      {
        role: "assistant",
        content: [],
        toolCalls: [{ id: "call_keep05", name: "read", arguments: '{"path":"KEEP05' }],
      },
      result("KEEP05", ...parts("KEEP06")),
      { role: "user", content: [...parts("KEEP07"), IMAGE] },
    ],
    { tools: TOOLS },
  ),
  "trimmed history": conversation([
    say("system", "KEEP01"),
    result("lost", ...parts("KEEP02")),
    say("assistant", "KEEP03"),
    say("user", "KEEP04"),
    calls("", "KEEP05"),
    result("KEEP05", ...parts("KEEP06")),
  ]),
  "system alone": conversation([say("system", "KEEP01")]),
  prefill: conversation([say("system", "KEEP01"), say("user", "KEEP02"), say("assistant", "KEEP03")]),
};
