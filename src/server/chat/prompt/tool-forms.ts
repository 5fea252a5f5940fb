import { contentKey } from "../../../common/support/hash.ts";
import { isObject, type JsonObject, orderedObject } from "../../../common/support/json.ts";
import { Memo } from "../memo.ts";
import { bareTool, describedTool, outlineOf, plainTool, writtenOut } from "../schema/plain.ts";
import type { Tool } from "../types.ts";
import { schemaWords, type Words, wordsOf } from "./schema-words.ts";

type Form = (tool: Tool) => Tool;

/**
 * Ways to show a tool to a template, each plainer than the last. Templates were written for schemas made by hand. They
 * throw on much of what generators write, or print only the keywords that they know.
 */
const FORMS: Form[] = [
  (tool) => marked(tool),
  (tool) => marked(writtenOut(tool)),
  (tool) => plainTool(marked(writtenOut(tool)), Number.POSITIVE_INFINITY),
  (tool) => plainTool(marked(writtenOut(tool)), 1),
  (tool) => describedTool(marked(tool), outlineOf(marked(writtenOut(tool)))),
  (tool) => describedTool(marked(tool), bareTool(tool).parameters),
];

/** Templates take a parameter with one of these names for a keyword, or for a method of Jinja's objects. */
const KEYWORD = /^(description|type|properties|required|nullable|items|keys|values|get)$/;
/** Follows such a name while the template runs. It is random, so that no text holds it. */
const MARK = `0${crypto.randomUUID().slice(-12)}`;

/** A schema is tried under this name and description, so that the tool's own words cannot stand in for it. */
const SAMPLE = bareTool({ name: "act", description: "Acts.", parameters: {} });

/** Renders a short conversation with one tool. It gives nothing if the template throws. */
export type RenderTool = (tool: Tool, variables: JsonObject) => Promise<string | undefined>;

/** Finds for each tool the first form of which one template prints every word. */
export class ToolForms {
  private readonly chosen = new Memo<Form | undefined>(4096);
  private readonly ownWords = new Memo<Words>(16);

  constructor(private readonly render: RenderTool) {}

  /** The tools as the template should get them. Its prompt must then go through `unmarked`. */
  async shown(tools: Tool[], variables: JsonObject): Promise<Tool[]> {
    const shown: Tool[] = [];
    for (const tool of tools) {
      // Generators repeat the tool's description at the top of its schema, and once is enough.
      const repeats = tool.parameters.description === tool.description;
      const schema = repeats ? { ...tool.parameters, description: undefined } : tool.parameters;
      const key = contentKey(JSON.stringify([schema, variables]));
      const form = await this.chosen.get(key, () => this.bestForm({ ...SAMPLE, parameters: schema }, variables));
      shown.push(form?.(tool) ?? tool);
    }
    return shown;
  }

  private async bestForm(tool: Tool, variables: JsonObject): Promise<Form | undefined> {
    const wanted = schemaWords(marked(tool).parameters);
    const own = await this.ownWords.get(JSON.stringify(variables), () => this.templateWords(variables));
    let best: { form: Form; missing: number } | undefined;
    for (const form of FORMS) {
      const prompt = await this.render(form(tool), variables);
      if (prompt === undefined) continue;
      const missing = total(without(wanted, without(wordsOf(prompt), own)));
      if (!best || missing < best.missing) best = { form, missing };
      if (missing === 0) break;
    }
    return best?.form;
  }

  /** The words that the template prints with any tool, which therefore prove nothing. */
  private async templateWords(variables: JsonObject): Promise<Words> {
    return wordsOf((await this.render(SAMPLE, variables)) ?? "");
  }
}

export function unmarked(prompt: string): string {
  return prompt.replaceAll(MARK, "");
}

function marked(tool: Tool): Tool {
  const mark = (name: unknown) => (typeof name === "string" && KEYWORD.test(name) ? name + MARK : name);
  function visit(node: unknown, holdsNames = false): unknown {
    if (Array.isArray(node)) return node.map((each) => (holdsNames ? mark(each) : visit(each)));
    if (!isObject(node)) return node;
    const entries = Object.entries(node).map(([key, value]): [string, unknown] =>
      holdsNames ? [`${mark(key)}`, visit(value)] : [key, visit(value, key === "properties" || key === "required")],
    );
    return orderedObject(entries);
  }
  return { ...tool, parameters: Object(visit(tool.parameters)) };
}

function without(words: Words, taken: Words): Words {
  return new Map([...words].map(([word, count]) => [word, Math.max(0, count - (taken.get(word) ?? 0))]));
}

function total(words: Words): number {
  return words.values().reduce((sum, count) => sum + count, 0);
}
