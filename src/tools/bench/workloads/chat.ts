import type { Random } from "../../../common/support/random.ts";
import { WORDS } from "../../../models/synthetic/words.ts";
import type { Message, Reply } from "../client.ts";
import { type ChatTrial, decodeRate, firstToken, type Workload } from "./workload.ts";

export function pick(items: string[], random: Random): string {
  return items[random.below(items.length)] ?? "";
}

function sourceFile(random: Random): string {
  const [thing, amount] = [pick(WORDS, random), pick(["weight", "price", "length", "volume"], random)];
  return `import csv
import sys

LIMIT = ${100 + random.below(900)}


def read_${thing}_records(path):
    """Return every row of the file that has a name."""
    with open(path, newline="") as handle:
        return [row for row in csv.DictReader(handle) if row["name"]]


def total_by_owner(records):
    totals = {}
    for record in records:
        owner = record["owner"].strip().lower()
        totals[owner] = totals.get(owner, 0) + float(record["${amount}"])
    return totals


def main():
    totals = total_by_owner(read_${thing}_records(sys.argv[1]))
    for owner, total in sorted(totals.items()):
        if total > LIMIT:
            print(f"{owner} is over the limit by {total - LIMIT:.1f}")


if __name__ == "__main__":
    main()
`;
}

export async function editReply({ client, random }: ChatTrial): Promise<{ file: string; reply: Reply }> {
  const file = sourceFile(random);
  const content = `\`\`\`python\n${file}\`\`\`\n\nRewrite the code above exactly as it is, but with LIMIT = 50.`;
  // The limit is about the length of the file, because a model goes on to explain its change after that.
  return { file, reply: await client.chat([{ role: "user", content }], 208, 0) };
}

export function proseReply({ client, random }: ChatTrial): Promise<Reply> {
  const teller = pick(["sailor", "baker", "teacher", "doctor", "farmer", "painter"], random);
  const content = `Write a long story about a ${teller}, with the title "The ${pick(WORDS, random)}".`;
  return client.chat([{ role: "user", content }], 256);
}

/**
 * Asks for a small change to a file, which the model writes out again. A weak model may not, so the share of the file
 * that it copied is reported too.
 */
export const edit: Workload = {
  streams: 1,
  async run(trial) {
    const { file, reply } = await editReply(trial);
    const copied = reply.text.split("\n").filter((line) => file.includes(line));
    const share = copied.join("\n").length / Math.max(reply.text.length, 1);
    return [decodeRate(reply), { name: "copied", unit: "%", value: 100 * share }];
  },
};

/** Asks for new text, where drafts from the context are seldom accepted. */
export const prose: Workload = {
  streams: 1,
  run: async (trial) => [decodeRate(await proseReply(trial))],
};

/** The next turn of a 4K conversation, after the server was stopped and started. */
export const restart: Workload = {
  streams: 1,
  async run({ client, fresh, server }) {
    const turn = (role: Message["role"], length: number): Message => ({ role, content: fresh(length) });
    const history = [turn("system", 1000), turn("user", 1400), turn("assistant", 200), turn("user", 1400)];
    const { text } = await client.chat(history, 8, 0);
    await server.restart();
    return [firstToken(await client.chat([...history, { role: "assistant", content: text }, turn("user", 16)], 8, 0))];
  },
};
