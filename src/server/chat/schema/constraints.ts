import { guidedSchema } from "../format/guided.ts";
import { PLACE } from "../format/lark.ts";
import { expectedOf } from "../format/standard.ts";
import type { JsonObject, OutputFormat, Tool } from "../types.ts";
import { Enforceable, SchemaSet } from "./enforceable.ts";
import { unboundedRepetitions } from "./grammars.ts";

/** A request's schemas, reduced to what a grammar can enforce. */
export interface Constraints {
  /** The answer's schema for the validator. */
  standard?: JsonObject;
  /** The answer's schema for llguidance, if that is to hold it. */
  guided?: JsonObject;
  /** The answer's schema for llama.cpp. Beside `guided`, it only marks the answer's place in a template's grammar. */
  schema?: JsonObject;
  tools: Tool[];
  /** One line for each constraint that the grammar does not enforce, and that no validator checks. */
  warnings: string[];
}

/**
 * A fault in the reply's own schema is refused. One in a tool's schema only gives a warning, because agents send tool
 * schemas that their users cannot change.
 */
export function constraintsOf(format: OutputFormat | undefined, tools: Tool[] = [], hasLlguidance = true): Constraints {
  const set = new SchemaSet();
  const warnings = new Set<string>();
  const held = tools.map((tool) => {
    const enforceable = new Enforceable(tool.parameters, set);
    const parameters = enforceable.asArguments();
    for (const path of enforceable.unenforced) warnings.add(`${path} of the tool ${tool.name} is not enforced`);
    return { ...tool, parameters };
  });
  for (const repetition of format?.kind === "grammar" ? unboundedRepetitions(format.gbnf) : []) {
    warnings.add(`the maximum of ${repetition} in the grammar is not enforced`);
  }
  const standard = expectedOf(format);
  const guided = standard && hasLlguidance ? guidedSchema(standard) : undefined;
  const schema = guided ? PLACE : standard && new Enforceable(standard, set).asValue();
  return { standard, guided, schema, tools: held, warnings: [...warnings] };
}
