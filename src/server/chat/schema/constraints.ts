import { RequestError } from "../../../common/support/errors.ts";
import type { JsonObject, OutputFormat, Tool } from "../types.ts";
import { Enforceable, SchemaSet } from "./enforceable.ts";
import { unboundedRepetitions } from "./grammars.ts";

/** A request's schemas, reduced to what a grammar can enforce. */
export interface Constraints {
  schema?: JsonObject;
  tools: Tool[];
  /** One line for each constraint that the grammar does not enforce. */
  warnings: string[];
}

/**
 * A fault in the reply's own schema is refused. One in a tool's schema only gives a warning, because agents send tool
 * schemas that their users cannot change.
 */
export function constraintsOf(format: OutputFormat | undefined, tools: Tool[] = []): Constraints {
  const set = new SchemaSet();
  const warnings = new Set<string>();
  const held = tools.map((tool) => {
    const enforceable = new Enforceable(tool.parameters, set);
    const parameters = enforceable.asArguments();
    for (const { path } of enforceable.unenforced) warnings.add(`${path} of the tool ${tool.name} is not enforced`);
    return { ...tool, parameters };
  });
  for (const repetition of format?.kind === "grammar" ? unboundedRepetitions(format.gbnf) : []) {
    warnings.add(`the maximum of ${repetition} in the grammar is not enforced`);
  }
  if (format?.kind !== "json") return { tools: held, warnings: [...warnings] };

  const wanted = format.schema && Object.keys(format.schema).length > 0 ? format.schema : { type: "object" };
  const enforceable = new Enforceable(wanted, set);
  const schema = enforceable.asValue();
  for (const { path, reason } of enforceable.unenforced) {
    if (reason) {
      const message = `${path} of the schema cannot be enforced, since ${reason}: simplify or remove it`;
      throw new RequestError("invalid", message, "response_format");
    }
    warnings.add(`${path} of the schema is not enforced`);
  }
  return { schema, tools: held, warnings: [...warnings] };
}
