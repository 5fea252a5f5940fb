import { messageOf } from "../../../support/errors.ts";
import { element, find } from "../dom.ts";
import { type Picture, readPicture, thumbnail } from "./images.ts";

/** A message that the user has written. */
export interface Draft {
  text: string;
  pictures: Picture[];
}

/** The box at the foot of the chat. Its one button sends or, during a reply, stops. */
export class Composer {
  private readonly form = find("composer", HTMLFormElement);
  private readonly field = find("message", HTMLTextAreaElement);
  private readonly button = find("send", HTMLButtonElement);
  private readonly attachButton = find("attach", HTMLButtonElement);
  private readonly attachments = find("attachments", HTMLElement);
  private readonly problem = find("problem", HTMLElement);
  private pictures: Picture[] = [];
  private busy = false;

  listen(send: (draft: Draft) => void, stop: () => void): void {
    this.form.onsubmit = (event) => {
      event.preventDefault();
      if (this.busy) stop();
      else if (this.field.value.trim() || this.pictures.length > 0) send(this.take());
      this.focus();
    };
    this.field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      if (!this.busy) this.form.requestSubmit();
    };
    this.field.oninput = () => this.fit();
    document.onkeydown = ({ key, isComposing }) => (key === "Escape" && !isComposing ? stop() : undefined);
    this.listenForFiles();
    this.focus();
  }

  setBusy(busy: boolean): void {
    this.busy = busy;
    this.button.textContent = busy ? "Stop" : "Send";
  }

  offerImages(offered: boolean): void {
    this.attachButton.hidden = !offered;
  }

  showProblem(text: string): void {
    this.problem.textContent = text;
  }

  /** Puts back a message that got no reply, before whatever has been written since. */
  restore({ text, pictures }: Draft): void {
    this.field.value = [text, this.field.value].filter(Boolean).join("\n\n");
    this.setPictures([...pictures, ...this.pictures]);
    this.fit();
  }

  focus(): void {
    this.field.focus();
  }

  private take(): Draft {
    const draft = { text: this.field.value, pictures: this.pictures };
    this.field.value = "";
    this.setPictures([]);
    this.showProblem("");
    this.fit();
    return draft;
  }

  private fit(): void {
    this.field.style.height = "auto";
    if (this.field.value) this.field.style.height = `${this.field.scrollHeight}px`;
  }

  private listenForFiles(): void {
    const chooser = find("files", HTMLInputElement);
    this.attachButton.onclick = () => chooser.click();
    chooser.onchange = () => {
      void this.attach([...(chooser.files ?? [])]);
      chooser.value = "";
    };
    const receive = (event: Event, data: DataTransfer | null) => {
      if (!data?.files.length) return;
      event.preventDefault();
      void this.attach([...data.files]);
    };
    // Text copied from an office program comes with a picture of itself.
    this.field.onpaste = (event) => {
      if (!event.clipboardData?.getData("text/plain")) receive(event, event.clipboardData);
    };
    // Left to the browser, a dropped file would replace the page and its conversation.
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => receive(event, event.dataTransfer);
  }

  private async attach(files: File[]): Promise<void> {
    this.showProblem(this.attachButton.hidden ? "this model sees no images" : "");
    if (this.attachButton.hidden) return;
    for (const file of files) {
      await readPicture(file).then(
        (picture) => this.setPictures([...this.pictures, picture]),
        (error) => this.showProblem(messageOf(error)),
      );
    }
    this.focus();
  }

  private setPictures(pictures: Picture[]): void {
    this.pictures = pictures;
    const items = pictures.map((picture) => {
      const onclick = () => {
        this.setPictures(pictures.filter((other) => other !== picture));
        this.focus();
      };
      const remove = element("button", { type: "button", ariaLabel: `Remove ${picture.name}`, onclick }, ["×"]);
      return element("li", {}, [thumbnail(picture), remove]);
    });
    this.attachments.replaceChildren(...items);
  }
}
