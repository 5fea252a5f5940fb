import { WORDS } from "../../../models/synthetic/words.ts";
import type { Message, Reply } from "../client.ts";
import { editReply, pick, proseReply } from "./chat.ts";
import { type ChatTrial, rate, type Workload } from "./workload.ts";

/**
 * These requests have no seed, as an agent's have none. A request with a seed would get no drafts from earlier
 * requests.
 */
const UNSEEDED = { seed: undefined };

const CALL = {
  type: "object",
  properties: {
    name: { const: "create_calendar_event" },
    arguments: {
      type: "object",
      properties: {
        event_title: { type: "string" },
        start_time_utc: { type: "string" },
        duration_in_minutes: { type: "integer" },
        meeting_room_name: { type: "string" },
        send_email_reminders: { type: "boolean" },
      },
      required: ["event_title", "start_time_utc", "duration_in_minutes", "meeting_room_name", "send_email_reminders"],
    },
  },
  required: ["name", "arguments"],
};

const TASKS = [
  "reads a JSON file of orders and prints the total price for each customer",
  "walks a folder and prints the ten largest files with their sizes",
  "reads a log file and counts the error lines for each hour",
  "merges two sorted lists into one sorted list without sorting again",
];

async function callReplies({ client, random }: ChatTrial): Promise<Reply[]> {
  const replies: Reply[] = [];
  const messages: Message[] = [{ role: "system", content: "You call tools. Answer with one call, as JSON." }];
  for (let turn = 0; turn < 2; turn++) {
    const when = `2027-03-${10 + random.below(18)} at ${10 + random.below(8)}:00`;
    const room = pick(["Aurora", "Birch", "Cedar", "Delta"], random);
    const content = `Book "The ${pick(WORDS, random)} review" on ${when} for 45 minutes in the room ${room}, with reminders.`;
    messages.push({ role: "user", content });
    const response_format = { type: "json_schema", json_schema: { name: "call", schema: CALL } };
    const reply = await client.chat(messages, 128, 0, { response_format, ...UNSEEDED });
    messages.push({ role: "assistant", content: reply.text });
    replies.push(reply);
  }
  return replies;
}

/** Gives an agent the same task in two conversations, and measures the second reply. */
async function repeatedReply({ client, random }: ChatTrial): Promise<Reply> {
  const task = `Write a Python program that ${pick(TASKS, random)}. Name its main function ${pick(WORDS, random)}_task.`;
  const ask = () => {
    const system = `You are a coding agent. Ticket ${random.below(10_000)}. Answer with code alone.`;
    const messages: Message[] = [
      { role: "system", content: system },
      { role: "user", content: task },
    ];
    return client.chat(messages, 160, 0, UNSEEDED);
  };
  await ask();
  return ask();
}

/** One of each kind of reply that drafts are judged on, with a rate for each kind and one for all. */
export const drafting = {
  streams: 1,
  async run(trial: ChatTrial) {
    const kinds = {
      edit: [(await editReply(trial)).reply],
      calls: await callReplies(trial),
      repeated: [await repeatedReply(trial)],
      prose: [await proseReply(trial)],
    };
    return Object.entries({ ...kinds, all: Object.values(kinds).flat() }).map(([name, replies]) => {
      const tokens = replies.reduce((sum, { tokens }) => sum + tokens - 1, 0);
      return rate(name, tokens / replies.reduce((sum, { first, last }) => sum + last - first, 0));
    });
  },
} satisfies Workload;
