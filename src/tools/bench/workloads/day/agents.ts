import { ANTHROPIC, CHAT, type Dialect, type Entry, RESPONSES, type Session } from "./dialects.ts";

/** Text of about so many tokens at the day's full size, which no server has seen. */
export type Words = (count: number) => string;

/** How a coding agent lays out its requests. The sizes are those of recorded ones, with 1,400 tokens of project notes. */
export interface Agent {
  dialect: Dialect;
  /** A new conversation. All of it but the question and the date is the same each time. */
  begin(question: string, date: string): Session;
  /** What it tells the model in the middle of a tool loop. */
  notice?: Entry;
  /** What it sends before the first follow-up question. */
  reminder?: Entry;
  /** The conversation of a sub-agent with this task. */
  delegate?(task: string): Session;
}

function toolsOf(words: Words, count: number, tokens: number): Session["tools"] {
  return Array.from({ length: count }, (_, index) => ({ name: `tool_${index}`, description: words(tokens / count) }));
}

const dated = (date: string) => `\nToday's date: ${date}\n`;

function likeClaudeCode(words: Words): Agent {
  const tools = toolsOf(words, 12, 7000);
  const [rules, notes, status, environment, skills] = [words(1500), words(1400), words(250), words(2200), words(50)];
  const opening = (instructions: string, question: string, date: string): Entry[] => [
    { kind: "system", parts: [instructions] },
    { kind: "user", parts: [notes, status, question] },
    { kind: "system", parts: [environment + dated(date) + skills] },
  ];
  return {
    dialect: ANTHROPIC,
    begin: (question, date) => ({ tools, entries: opening(rules, question, date) }),
    notice: { kind: "system", parts: [words(100)] },
    delegate: (task) => ({
      tools: tools.filter((_, index) => index !== 6 && index !== 9),
      entries: opening(words(700), task, "2030-01-01"),
    }),
  };
}

function likeCodex(words: Words): Agent {
  const tools = toolsOf(words, 8, 3600);
  const [rules, skills, permissions, notes, folder] = [words(3500), words(130), words(800), words(1400), words(100)];
  return {
    dialect: RESPONSES,
    begin: (question, date) => ({
      tools,
      entries: [
        { kind: "developer", parts: [rules] },
        { kind: "developer", parts: [skills, permissions] },
        { kind: "user", parts: [notes, dated(date) + folder] },
        { kind: "user", parts: [question] },
      ],
    }),
    reminder: { kind: "developer", parts: [words(800)] },
  };
}

function likeOpencode(words: Words): Agent {
  const tools = toolsOf(words, 10, 4500);
  const [rules, notes] = [words(2000), words(1400)];
  return {
    dialect: CHAT,
    begin: (question, date) => ({
      tools,
      entries: [
        { kind: "system", parts: [rules + dated(date) + notes] },
        { kind: "user", parts: [question] },
      ],
    }),
  };
}

export function agentsOf(words: Words): Agent[] {
  return [likeClaudeCode(words), likeCodex(words), likeOpencode(words)];
}
