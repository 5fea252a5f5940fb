import { Type } from "@sinclair/typebox";
import { isSystemError, messageOf, RequestError, UserError } from "../../../common/support/errors.ts";
import { suggestedModel } from "../../../models/suggested/list.ts";
import { modelNamed } from "../../serving/names.ts";
import type { Service } from "../../serving/service.ts";
import { post, unlessAborted } from "../http/endpoint.ts";
import { asRequestError } from "../http/errors.ts";
import { EventStream } from "../http/event-stream.ts";
import { optional } from "../http/schema.ts";
import { NAME_FIELDS } from "./models.ts";
import { line, NDJSON, ollamaError } from "./route.ts";

const REPORT_MS = 500;

const PullBody = Type.Object({ ...NAME_FIELDS, ...optional({ stream: Type.Boolean() }) });

export const pull = post(["/api/pull"], "Download a model from Hugging Face", PullBody, async (exchange, body) => {
  const name = body.model || body.name || "";
  let progress: object = { status: "pulling manifest" };
  // Clients draw one bar for each digest.
  const digest = `sha256:${Bun.SHA256.hash(name, "hex")}`;
  const work = download(exchange.service, name, (completed, total) => {
    progress = { status: `pulling ${name}`, digest, total, completed };
  });
  if (body.stream === false) return work.then(() => ({ status: "success" }));

  const stream = new EventStream(NDJSON);
  stream.write(line(progress));
  const reporter = setInterval(() => stream.write(line(progress)), REPORT_MS);
  const ended = unlessAborted(exchange.signal, work).then(
    () => line(progress) + line({ status: "success" }),
    (error) => {
      exchange.logged.fail(error);
      return line(ollamaError(asRequestError(error)));
    },
  );
  exchange.extend(ended.then((last) => stream.close(last)).finally(() => clearInterval(reporter)));
  return stream.response;
});

/** Throws at once if the name cannot be downloaded. A download goes on after its client has left. */
function download(service: Service, name: string, onProgress: (done: number, total: number) => void): Promise<void> {
  const offered = modelNamed(service.list(), name);
  const isSuggested = suggestedModel(name) !== undefined;
  const isRepository = offered
    ? [offered.path, offered.path.split(":")[0]].includes(offered.name) || (isSuggested && offered.about?.unavailable)
    : name.includes("/") || isSuggested;
  if (service.download && isRepository) {
    return service.download(name, onProgress).catch((error) => {
      throw error instanceof UserError || isSystemError(error)
        ? new RequestError("invalid", messageOf(error), "model")
        : error;
    });
  }
  if (offered) return Promise.resolve();
  const way = service.download
    ? "name one that engine models lists, or one on Hugging Face as hf.co/OWNER/NAME:QUANT, or fetch it with ollama pull"
    : "only engine serve with no model named, or with --models, downloads others";
  throw new RequestError("not_found", `there is no model "${name.slice(0, 200)}" here: ${way}`, "model");
}
