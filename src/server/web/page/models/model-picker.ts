import { canChat, type ListedModel } from "../../listed-model.ts";
import { find, setText } from "../dom.ts";
import { recall, remember } from "../tab-storage.ts";

const STORED_CHOICE = "engine-model";

/** Shows the model that the chat uses. It is a label if the server has one model, and a menu if it has several. */
export class ModelPicker {
  private readonly menu = find("model", HTMLSelectElement);
  private readonly label = find("model-name", HTMLElement);
  private readonly listed = Promise.withResolvers<void>();
  private models: ListedModel[] = [];
  /** The user's choice. It outlasts a reload, and a time in which the server does not offer that model. */
  private choice = recall(STORED_CHOICE);

  constructor() {
    this.menu.onchange = () => this.choose(this.menu.value);
  }

  get hasChoice(): boolean {
    return this.choice !== undefined;
  }

  get current(): string | undefined {
    return this.menu.value || undefined;
  }

  /** Waits for the server's first list. */
  async chosen(): Promise<ListedModel | undefined> {
    await this.listed.promise;
    return this.named(this.menu.value);
  }

  /** Picks a model, if the server has it and it can chat. */
  async prefer(id?: string): Promise<void> {
    await this.listed.promise;
    if (id && this.named(id)) this.choose(id);
  }

  update(all: ListedModel[]): void {
    const models = all.filter(canChat);
    this.models = models;
    const kept = this.named(this.choice) ?? this.named(this.menu.value);
    const chosen = kept ?? models.find(({ status }) => status.value === "loaded") ?? models[0];
    this.menu.replaceChildren(
      ...models.map(({ id, status: { value } }) => new Option(value === "unloaded" ? id : `${id} (${value})`, id)),
    );
    this.menu.value = chosen?.id ?? "";
    this.menu.hidden = models.length < 2;
    this.label.hidden = !this.menu.hidden;
    setText(this.label, this.menu.value || "no model to chat with");
    this.listed.resolve();
  }

  private choose(id: string): void {
    this.menu.value = id;
    this.choice = id;
    remember(STORED_CHOICE, id);
  }

  private named(id?: string): ListedModel | undefined {
    return this.models.find((model) => model.id === id);
  }
}
