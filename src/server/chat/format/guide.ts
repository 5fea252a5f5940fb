import { join } from "node:path";
import type { Grammar } from "../../../common/inference/generation.ts";
import { fileOf } from "../../../common/system/libraries.ts";
import type { Runtime } from "../../../runtime/manifest.ts";
import { Memo } from "../memo.ts";
import type { Formatted, Renderer } from "../prompt/renderer.ts";
import type { Constraints } from "../schema/constraints.ts";
import { eitherGrammar } from "../schema/grammars.ts";
import type { Conversation, JsonObject } from "../types.ts";
import { bareLark, framedLark, plainFrame } from "./lark.ts";
import { SAMPLE_CALL, toolInputs } from "./tool-input.ts";

/** The path of llguidance, unless it was built without. The built-in runtime's copy serves every runtime. */
export function llguidanceIn({ folder, manifest }: Runtime): string | undefined {
  const file = fileOf("libllguidance.so");
  return manifest.libraries.some(({ name }) => name === file) ? join(folder, file) : undefined;
}

/** Adds the grammars that llguidance follows to those that llama.cpp makes from a template. */
export class Guide {
  private readonly sample = new Memo<string>(1);

  constructor(
    private readonly library: string | undefined,
    private readonly renderer: Renderer,
  ) {}

  /** The grammar of a reply that is nothing but its JSON. */
  bare(guided: JsonObject): Grammar | undefined {
    return this.withLark({}, bareLark(guided));
  }

  /** A template's `grammar`, with the answer held to its schema. Undefined if the template has no place for that. */
  withAnswer(grammar: Grammar | undefined, { answer, prompt }: Formatted, { guided, tools }: Constraints) {
    if (!grammar?.gbnf) return grammar;
    if (guided && tools.length === 0)
      return this.withLark({ prefill: grammar.prefill }, framedLark(grammar.gbnf, guided));
    if (answer === undefined) return grammar;
    if (guided) return this.withLark(grammar, framedLark(answer || plainFrame(prompt), guided));
    return answer ? { ...grammar, gbnf: eitherGrammar(grammar.gbnf, answer) } : undefined;
  }

  /** `grammar`, with the `input` of each callable tool that has a grammar held to it. */
  async withInputs(grammar: Grammar | undefined, { inputGrammars = [] }: Conversation, { tools }: Constraints) {
    const callable = new Set(tools.map(({ name }) => name));
    const larks = inputGrammars.filter(([tool]) => callable.has(tool));
    const { library, renderer } = this;
    if (!library || larks.length === 0) return grammar;
    const sample = await this.sample.get(
      "",
      async () => (await renderer.prompt(await renderer.draft(SAMPLE_CALL))).prompt,
    );
    const inputs = larks.flatMap(([tool, lark]) => toolInputs(tool, lark, sample));
    return { ...grammar, guidance: { ...grammar?.guidance, library, inputs } };
  }

  private withLark(grammar: Grammar, lark?: string): Grammar | undefined {
    const { library } = this;
    return library && lark ? { ...grammar, guidance: { library, lark, inputs: [] } } : undefined;
  }
}
