import { RequestError } from "../../support/errors.ts";
import type { JsonObject, OutputFormat, Tool } from "../types.ts";
import { enforceable } from "./enforceable.ts";
import { PatternRewriter } from "./pattern.ts";

/** A request's schemas as the grammar takes them. */
export interface Constraints {
  schema?: JsonObject;
  tools: Tool[];
  /** One line for each constraint that the grammar does not hold. */
  warnings: string[];
}

/** Agents send tool schemas that they cannot change, so only a pattern of the reply's own format is refused. */
export function constraintsOf(format: OutputFormat | undefined, tools: Tool[] = []): Constraints {
  const patterns = new PatternRewriter();
  const warnings: string[] = [];
  const held = tools.map((tool) => {
    const { schema, unenforced } = enforceable(tool.parameters, patterns);
    warnings.push(...unenforced.map(({ path }) => `${path} of the tool ${tool.name} is not enforced`));
    return { ...tool, parameters: schema };
  });
  if (format?.kind !== "json") return { tools: held, warnings };

  const wanted = format.schema && Object.keys(format.schema).length > 0 ? format.schema : { type: "object" };
  const { schema, unenforced } = enforceable(wanted, patterns);
  for (const { path, reason } of unenforced) {
    if (reason) {
      const message = `${path} of the schema cannot be enforced, since ${reason}: simplify or remove it`;
      throw new RequestError("invalid", message, "response_format");
    }
    warnings.push(`${path} of the schema is not enforced`);
  }
  return { schema, tools: held, warnings };
}
