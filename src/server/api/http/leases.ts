import type { Vocabulary } from "../../../common/inference/vocabulary.ts";
import { RequestError } from "../../../common/support/errors.ts";
import type { ServedModel } from "../../serving/served-model.ts";
import type { Lease } from "../../serving/service.ts";
import type { Exchange } from "./endpoint.ts";

type Asker = Pick<Exchange, "service" | "signal" | "logged" | "keepSeconds">;

/** Runs `use` with a model, which stays loaded meanwhile. */
export async function withModel<Result>(
  { service, signal, logged, keepSeconds }: Asker,
  name: string | null | undefined,
  use: (lease: Lease) => Result | Promise<Result>,
): Promise<Result> {
  logged.expect(service.lookUp(name || undefined)?.name);
  const lease = await service.acquire(name || undefined, signal, keepSeconds);
  try {
    logged.use(lease.name);
    return await use(lease);
  } finally {
    lease.release();
  }
}

/** Runs `use` with an ability that no outside server has. Such a server is not started only to refuse the request. */
export async function withAbility<Name extends "embed" | "internals", Result>(
  exchange: Asker,
  name: string | null | undefined,
  ability: Name,
  use: (found: NonNullable<ServedModel[Name]>, lease: Lease) => Result | Promise<Result>,
): Promise<Result> {
  const listing = exchange.service.lookUp(name || undefined);
  if (listing?.outside) throw askUpstream(listing.name);
  return withModel(exchange, name, (lease) => use(abilityOf(lease, ability), lease));
}

/** One ability of a model. If the model lacks it, the refusal says where to send the request. */
export function abilityOf<Name extends "chat" | "embed" | "internals">(
  { name, model }: Lease,
  ability: Name,
): NonNullable<ServedModel[Name]> {
  const found = model[ability];
  if (found) return found;
  if (model.proxy) throw askUpstream(name);
  throw new RequestError("invalid", `${name} turns speech into text: ask /v1/audio/transcriptions`, "model");
}

export function vocabularyOf(lease: Lease): Vocabulary {
  return abilityOf(lease, "internals").inference.vocabulary;
}

function askUpstream(name: string): RequestError {
  return new RequestError("invalid", `${name} is an outside server: ask it for this under /upstream/${name}/`, "model");
}
