import { Validator } from "@cfworker/json-schema";
import { answerParent } from "../common/ipc/parent.ts";
import type { ValidateCalls } from "../common/protocol/validate.ts";
import { attempt } from "../common/support/attempt.ts";

/** The keywords whose errors only say that a schema inside them failed. */
const PASSING_ON = /^(\$ref|allOf|properties|patternProperties|items|prefixItems)$/;

/** The process that checks finished replies against their schemas. */
export function runValidateChild(): Promise<void> {
  return answerParent<ValidateCalls>({
    faultOf({ schema, readings }) {
      const values = readings.values().map((text) => attempt(() => JSON.parse(text)));
      const value = values.find((each) => each !== undefined);
      if (value === undefined) return "it is no JSON";
      const { errors } = new Validator(JSON.parse(schema, widened), "2020-12").validate(value);
      const error = errors.find(({ keyword }) => !PASSING_ON.test(keyword)) ?? errors[0];
      return error && `at ${error.instanceLocation}, ${error.keyword}: ${error.error}`;
    },
  });
}

/** A huge number just inside an exclusive bound is read as the same double, so such a bound moves out by one step. */
function widened(keyword: string, value: unknown): unknown {
  const outwards = Number(keyword === "exclusiveMaximum") - Number(keyword === "exclusiveMinimum");
  if (typeof value !== "number" || Math.abs(value) <= Number.MAX_SAFE_INTEGER) return value;
  return value + outwards * Math.abs(value) * Number.EPSILON;
}
