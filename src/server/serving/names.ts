import type { Terms } from "./offer.ts";

/**
 * The model with that name or alias. If there is none, it looks again, ignoring letter case, a leading `hf.co/` and a
 * trailing `:latest`.
 */
export function modelNamed<Model extends Pick<Terms, "name" | "aliases">>(
  models: Model[],
  id: string,
): Model | undefined {
  const under = (spell: (name: string) => string) =>
    models.find(({ name, aliases }) => [name, ...aliases].some((own) => spell(own) === spell(id)));
  return under(String) ?? under((name) => name.toLowerCase().replace(/^(hf|huggingface)\.co\/|:latest$/g, ""));
}
