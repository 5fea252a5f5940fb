import type { ListedModel } from "../../listed-model.ts";
import { find, setText } from "../dom.ts";

/** Shows the model that the chat uses. It is a label if the server has one model, and a menu if it has several. */
export class ModelPicker {
  private readonly menu = find("model", HTMLSelectElement);
  private readonly label = find("model-name", HTMLElement);
  private readonly listed = Promise.withResolvers<void>();
  private models: ListedModel[] = [];

  /** Waits for the server's first list. */
  async chosen(): Promise<ListedModel | undefined> {
    await this.listed.promise;
    return this.models.find(({ id }) => id === this.menu.value);
  }

  /** Picks a model, if the server has it. */
  async prefer(id?: string): Promise<void> {
    await this.listed.promise;
    if (id && this.models.some((model) => model.id === id)) this.menu.value = id;
  }

  update(all: ListedModel[]): void {
    const models = all.filter(({ capabilities }) => capabilities?.includes("completion") ?? true);
    const kept = models.find(({ id }) => id === this.menu.value);
    const chosen = kept ?? models.find(({ status }) => status.value === "loaded") ?? models[0];
    this.models = models;
    this.menu.replaceChildren(
      ...models.map(({ id, status: { value } }) => new Option(value === "unloaded" ? id : `${id} (${value})`, id)),
    );
    this.menu.value = chosen?.id ?? "";
    this.menu.hidden = models.length < 2;
    this.label.hidden = !this.menu.hidden;
    setText(this.label, this.menu.value || "no model to chat with");
    this.listed.resolve();
  }
}
