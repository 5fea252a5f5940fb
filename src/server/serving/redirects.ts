import { RequestError, UserError } from "../../common/support/errors.ts";
import { modelNamed } from "./names.ts";
import type { Profile, RedirectRules, Selector, Terms } from "./offer.ts";

/** What a selector needs to know of a model. */
interface Candidate extends Pick<Terms, "name" | "aliases"> {
  state: "unloaded" | "loading" | "loaded";
  /** Its requests, running or waiting. */
  requests?: number;
  remote?: boolean;
}

/** The names that stand for other models: the pins of the active profile, and then the selectors. */
export class Redirects {
  private rules: RedirectRules = { selectors: [], profiles: [] };
  private profile?: Profile;

  get profiles(): Profile[] {
    return this.rules.profiles;
  }

  get activeProfile(): string | null {
    return this.profile?.id ?? null;
  }

  /** No profile is active afterwards, as in llama-swap. */
  update(rules: RedirectRules): void {
    this.rules = rules;
    this.profile = undefined;
  }

  activate(id: string | null): void {
    const profile = this.profiles.find((each) => each.id === id);
    if (id && !profile)
      throw new RequestError("not_found", `there is no profile ${id}: /api/profiles lists them`, "name");
    this.profile = profile;
  }

  /** The name after the active profile's pins. */
  pinned(name: string): string {
    const { id, pins = {} } = this.profile ?? {};
    const target = Object.hasOwn(pins, name) ? pins[name] : name;
    if (target === "" && name !== "")
      throw new RequestError("not_found", `the profile ${id} has turned ${name} off`, "model");
    return target ?? name;
  }

  /** The name of the model that is to take a request for `name`. `models` is called only for a selector. */
  resolve(name: string, models: () => Candidate[]): string {
    const pinned = this.pinned(name);
    const selector = this.rules.selectors.find((each) => each.name === pinned);
    return selector ? select(selector, models()) : pinned;
  }

  /** Each name that a client can ask for besides the models' own, with what the config says of it. */
  get names(): Pick<Selector, "name" | "about">[] {
    const pins = Object.entries(this.profile?.pins ?? {}).flatMap(([name, target]) =>
      target ? { name, about: {} } : [],
    );
    return [...this.rules.selectors, ...pins];
  }
}

function select({ name, strategy, targets, spillover }: Selector, models: Candidate[]): string {
  // A target is passed on as it is written, since an alias may have filters of its own.
  const known = targets.flatMap((target) => {
    const model = modelNamed(models, target);
    return model ? { ...model, target, requests: model.requests ?? 0 } : [];
  });
  const inState = (wanted: string) => known.find(({ state }) => state === wanted);
  if (strategy === "warm") return (inState("loaded") ?? inState("loading") ?? known[0])?.target ?? name;
  if (strategy === "pin") return targets[0] ?? name;

  const active = known.filter(({ state, remote, requests }) => requests > 0 || (!remote && state !== "unloaded"));
  const [leastBusy] = active.toSorted((a, b) => a.requests - b.requests);
  const next = known.find((model) => !active.includes(model));
  return (leastBusy && leastBusy.requests < spillover ? leastBusy : (next ?? leastBusy))?.target ?? name;
}

/** Throws unless every selector has a name of its own, and every target and pin leads to a model. */
export function checkRedirects({ selectors, profiles }: RedirectRules, models: Terms[]): void {
  const isModel = (name: string) => models.some((model) => [model.name, ...model.aliases].includes(name));
  for (const { name, targets } of selectors) {
    if (isModel(name)) throw new UserError(`"${name}" names both a selector and a model: rename one`);
    const unknown = targets.find((target) => !isModel(target));
    if (unknown !== undefined)
      throw new UserError(`the selector ${name} has the target "${unknown}", which is no model`);
  }
  for (const { id, pins } of profiles) {
    const unknown = Object.values(pins).find((to) => to && !isModel(to) && !selectors.some(({ name }) => name === to));
    if (unknown) throw new UserError(`the profile ${id} pins "${unknown}", which is no model or selector`);
  }
}
