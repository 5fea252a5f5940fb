import { Type } from "@sinclair/typebox";
import { RequestError } from "../../../common/support/errors.ts";
import type { Service } from "../../serving/service.ts";
import { type Exchange, endpoint } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withModel } from "../http/leases.ts";
import { oneOf, options, validator } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { forwardForm, readModelForm } from "../outside/routes.ts";
import { RESPONSE_FORMATS, transcriptionResponse } from "./formats.ts";

const readFields = validator(
  options({
    model: Type.String(),
    language: Type.String({ maxLength: 32 }),
    prompt: Type.String({ maxLength: 100_000 }),
    response_format: oneOf(...RESPONSE_FORMATS),
    temperature: Type.Number({ minimum: 0, maximum: 1 }),
  }),
);

export const transcriptions = endpoint("POST", ["/v1/audio/transcriptions"], "Turn speech into text", (exchange) =>
  transcribe(exchange, false),
);
export const translations = endpoint("POST", ["/v1/audio/translations"], "Turn speech into English text", (exchange) =>
  transcribe(exchange, true),
);

async function transcribe(exchange: Exchange, translate: boolean): Promise<Response> {
  const form = await readModelForm(exchange);
  const named = exchange.query.get("model") ?? form.get("model")?.toString();
  if (exchange.service.lookUp(named)?.outside) return forwardForm(exchange, form);

  const texts = Object.fromEntries([...form].filter(([, value]) => value !== ""));
  const fields = readFields({ ...texts, temperature: Number(texts.temperature ?? 0) });
  const upload = form.get("file");
  if (!(upload instanceof Blob)) throw invalid("file", "is required, as an upload");
  const timesWords = ["timestamp_granularities[]", "timestamp_granularities"].some((name) =>
    form.getAll(name).includes("word"),
  );
  // Browsers name a region too, as in en-US.
  const language = fields.language?.toLowerCase().split(/[-_]/)[0];
  const job = {
    file: await upload.bytes(),
    language: language === "auto" ? undefined : language,
    prompt: fields.prompt,
    temperature: fields.temperature,
    translate,
    timesWords,
    mostMinutes: LIMITS.audioMinutes,
  };
  return withModel(exchange, await speechModel(exchange.service, named), async ({ name, model }) => {
    if (!model.transcribe)
      throw new RequestError("invalid", `${name} is no speech model: serve one such as openai/whisper-base`, "model");
    return transcriptionResponse(await model.transcribe(job, exchange.signal), fields.response_format ?? "json", job);
  });
}

/** Many clients always send `whisper-1`, so that name, or none, stands for the server's first speech model. */
async function speechModel(service: Service, name?: string): Promise<string | undefined> {
  if (service.lookUp(name) || (name && name !== "whisper-1")) return name;
  for (const model of service.list()) if ((await service.summary(model.name))?.task === "transcribe") return model.name;
  return name;
}
