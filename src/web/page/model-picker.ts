import type { Activity } from "../activity.ts";
import { find, setText } from "./dom.ts";
import type { Server } from "./server.ts";

/** The model that the chat talks to: a name where the server has one, and a menu where it has several. */
export class ModelPicker {
  private readonly menu = find("model", HTMLSelectElement);
  private readonly label = find("model-name", HTMLElement);
  private readonly seesImages = new Map<string, boolean>();
  private models: Activity["models"] = [];

  constructor(
    private readonly server: Server,
    private readonly offerImages: (offered: boolean) => void,
  ) {
    this.menu.onchange = () => void this.checkImages();
  }

  get chosen(): Activity["models"][number] | undefined {
    return this.models.find(({ id }) => id === this.menu.value);
  }

  update(models: Activity["models"]): void {
    if (JSON.stringify(models) === JSON.stringify(this.models)) return;
    const kept = models.find(({ id }) => id === this.menu.value);
    const chosen = kept ?? models.find(({ state }) => state === "loaded") ?? models[0];
    this.models = models;
    this.menu.replaceChildren(
      ...models.map(({ id, state }) => new Option(state === "unloaded" ? id : `${id} (${state})`, id)),
    );
    this.menu.value = chosen?.id ?? "";
    this.menu.hidden = models.length < 2;
    setText(this.label, this.menu.hidden ? this.menu.value : "");
    void this.checkImages();
  }

  /** For a server that may come back with other flags. */
  forget(): void {
    this.models = [];
    this.seesImages.clear();
  }

  /** Asking about a model loads it, so one that is unloaded gets the benefit of the doubt. */
  private async checkImages(): Promise<void> {
    const { id, state } = this.chosen ?? {};
    if (id === undefined) return;
    if (state === "loaded" && !this.seesImages.has(id)) {
      const path = `props?model=${encodeURIComponent(id)}`;
      const props = await this.server.json<{ modalities: { vision: boolean } }>(path).catch(() => undefined);
      if (props) this.seesImages.set(id, props.modalities.vision);
    }
    if (id === this.menu.value) this.offerImages(this.seesImages.get(id) ?? state === "unloaded");
  }
}
