import { readdirSync } from "node:fs";
import type { Chat, Message } from "../../../src/server/chat/types.ts";
import { TOOLS } from "./agents.ts";
import { conversation, say, TEMPLATES } from "./double.ts";

/** Every template that llama.cpp's source holds. */
export const TEMPLATE_NAMES = readdirSync(TEMPLATES)
  .flatMap((file) => file.match(/^(.+)\.jinja$/)?.slice(1) ?? [])
  .sort();

export const QUESTION = say("user", "What is in the file?");
export const VALUES = { count: 3, path: 'é <b> "quoted" {open\nline two</p>.txt' };

const JSON_VALUES = JSON.stringify(VALUES);
const TAGGED = `<tool_call>\n{"name": "read_lines", "arguments": ${JSON_VALUES}}\n</tool_call>`;
const R1 = `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read_lines\n\`\`\`json\n${JSON_VALUES}\n\`\`\`<｜tool▁call▁end｜><｜tool▁calls▁end｜>`;

/** The models whose template writes an earlier call otherwise than they write a new one. */
const WRITTEN_OUT: Record<string, string> = {
  // llama.cpp's grammar holds this model to one id.
  "upstage-Solar-Open-100B": `<|tool_calls|><|tool_call:begin|>call00001<|tool_call:name|>read_lines<|tool_call:args|>${JSON_VALUES}<|tool_call:end|><|calls|>`,
  "Qwen-QwQ-32B": `Hmm.</think>${TAGGED}`,
  "llama-cpp-rwkv-world": TAGGED,
  "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": `Hmm.</think>${TAGGED}`,
  "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": `Hmm.</think>${R1}`,
  "llama-cpp-deepseek-r1": `Hmm.</think>${R1}`,
  "NVIDIA-Nemotron-Nano-v2": `Hmm.</think><TOOLCALL>[{"name": "read_lines", "arguments": ${JSON_VALUES}}]</TOOLCALL>`,
  "Apriel-1.6-15b-Thinker-fixed": `Hmm.\n[BEGIN FINAL RESPONSE]\n<tool_calls>[{"name": "read_lines", "arguments": ${JSON_VALUES}}]</tool_calls>`,
  "CohereForAI-c4ai-command-r-plus-tool_use": `Action:\n\`\`\`json\n[{"tool_name": "read_lines", "parameters": ${JSON_VALUES}}]\`\`\``,
};

export const END_TOKEN =
  /<[|｜](ifm\|)?(im_end|end|eot|eo[tm]_id|calls?|role_end|end_of_(text|msg)|END_OF_TURN_TOKEN|end▁of▁sentence|hy_eos:\w+)[|｜]>(?!<\|start\|>)|<(end_of_\w+|seed:eos|sep|turn\||\|tool_response|\/s|\/assistant)>|\[e~\[|<\|message_sep\|>\s*$/;

/** What a model with this template writes to call `read_lines` with `values`, taken from the template itself. */
export async function toolCallOutput(name: string, chat: Chat, values: object = VALUES): Promise<string> {
  const json = JSON.stringify(values);
  const written = WRITTEN_OUT[name];
  if (written) return written.replace(JSON_VALUES, () => json);
  const toolCalls = [{ id: "abcdefghi", name: "read_lines", arguments: json }];
  const reasoning = name === "tencent-Hy3" ? undefined : "Hmm.";
  const call: Message = { role: "assistant", content: [], reasoning, toolCalls };
  const prompt = await chat.render(conversation([QUESTION], { tools: TOOLS }));
  const whole = await chat.render(conversation([QUESTION, call], { tools: TOOLS, addGenerationPrompt: false }));
  const output = whole.slice(prompt.length);
  return output.slice(0, output.match(END_TOKEN)?.index);
}
