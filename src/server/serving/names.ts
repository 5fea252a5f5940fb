import type { Terms } from "./offer.ts";

/** The model of that name or alias. Failing that, letter case and what Ollama's clients add to a name do not count. */
export function modelNamed<Model extends Pick<Terms, "name" | "aliases">>(
  models: Model[],
  id: string,
): Model | undefined {
  const under = (spell: (name: string) => string) =>
    models.find(({ name, aliases }) => [name, ...aliases].some((own) => spell(own) === spell(id)));
  return under(String) ?? under((name) => name.toLowerCase().replace(/^(hf|huggingface)\.co\/|:latest$/g, ""));
}
