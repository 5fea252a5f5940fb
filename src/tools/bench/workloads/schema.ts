import { firstToken, rate, type Workload } from "./workload.ts";

const FIELDS = [
  { type: "string", minLength: 40, maxLength: 80 },
  { type: "integer", minimum: 0, maximum: 9999 },
  { type: "string", enum: ["open", "closed", "pending"] },
  { type: "array", items: { type: "boolean" }, minItems: 1, maxItems: 3 },
];

const MOST_TOKENS = 256;

/** A reply under a JSON schema with this many fields. Their names are new each time, so no grammar is cached. */
export function schema(fields: number): Workload {
  return {
    streams: 1,
    async run({ client, fresh }) {
      const names = Array.from({ length: fields }, (_, index) => `${fresh(2).replace(" ", "_")}_${index}`);
      const properties = Object.fromEntries(names.map((name, index) => [name, FIELDS[index % FIELDS.length]]));
      const shape = { type: "object", properties, required: names, additionalProperties: false };
      const reply = await client.chat([{ role: "user", content: fresh(32) }], MOST_TOKENS, undefined, {
        response_format: { type: "json_schema", json_schema: { name: "record", strict: true, schema: shape } },
        chat_template_kwargs: { enable_thinking: false },
      });
      if (!reply.text.includes(`"${names[0]}"`)) throw new Error("the reply does not follow the schema");
      return [firstToken(reply), rate("whole reply", reply.tokens / (reply.last - reply.sent))];
    },
  };
}
