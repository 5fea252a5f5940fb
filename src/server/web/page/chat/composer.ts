import { messageOf } from "../../../../common/support/errors.ts";
import { button, element, find } from "../dom.ts";
import type { ModelPicker } from "../models/model-picker.ts";
import { type Attachment, isImage, readAttachment, thumbnail } from "./attachments.ts";
import type { Notices } from "./notices.ts";
import type { Message } from "./turns.ts";

/** The message box below the chat. Its button sends the message or, during a reply, stops that reply. */
export class Composer {
  /** Called when the user changes the text or the attachments. */
  onChange = () => {};
  private readonly form = find("composer", HTMLFormElement);
  private readonly field = find("message", HTMLTextAreaElement);
  private readonly button = find("send", HTMLButtonElement);
  private readonly list = find("attachments", HTMLElement);
  private attachments: Attachment[] = [];
  /** Resolves once all the chosen files have been read. It gives false if any of the latest ones could not be. */
  private reading = Promise.resolve(true);
  private busy = false;

  constructor(
    private readonly notices: Notices,
    private readonly picker: ModelPicker,
  ) {}

  get message(): Message {
    return { text: this.field.value, attachments: this.attachments };
  }

  /** A message is sent only after `ready` settles, since until then its draft or conversation is still loading. */
  listen(ready: () => Promise<unknown>, send: () => void, stop: () => void): void {
    this.form.onsubmit = async (event) => {
      event.preventDefault();
      this.focus();
      if (this.busy) return stop();
      const [whole] = await Promise.all([this.reading, ready()]);
      if (whole && !this.busy && (this.field.value.trim() || this.attachments.length > 0)) send();
    };
    // The second click of a double click is ignored, because by then the button says Stop.
    this.button.onclick = (event) => (event.detail > 1 ? event.preventDefault() : undefined);
    this.field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      // A keyboard on a screen has no Shift-Enter, so there Enter breaks the line and the button sends.
      if (matchMedia("(pointer: coarse)").matches && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      if (!this.busy) this.form.requestSubmit();
    };
    this.field.oninput = () => {
      this.fit();
      this.onChange();
    };
    document.onkeydown = ({ key, isComposing }) => {
      if (key === "Escape" && !isComposing && !document.querySelector("dialog[open]")) stop();
    };
    this.listenForFiles();
    this.focus();
  }

  setBusy(busy: boolean): void {
    this.busy = busy;
    this.button.textContent = busy ? "Stop" : "Send";
  }

  /** Puts a message back in the box, ahead of anything that has been typed since. */
  restore({ text, attachments }: Message): void {
    this.fill({
      text: [text, this.field.value].filter(Boolean).join("\n\n"),
      attachments: [...attachments, ...this.attachments],
    });
    this.focus();
  }

  fill({ text, attachments }: Message): void {
    this.field.value = text;
    this.setAttachments(attachments);
    this.fit();
  }

  focus(): void {
    this.field.focus();
  }

  private fit(): void {
    this.field.style.height = "auto";
    if (this.field.value) this.field.style.height = `${this.field.scrollHeight}px`;
  }

  private listenForFiles(): void {
    const chooser = find("files", HTMLInputElement);
    find("attach", HTMLButtonElement).onclick = () => chooser.click();
    chooser.onchange = () => {
      this.attach([...(chooser.files ?? [])]);
      chooser.value = "";
    };
    const receive = (event: Event, data: DataTransfer | null) => {
      if (!data?.files.length) return;
      event.preventDefault();
      this.attach([...data.files]);
    };
    // Office programs copy a picture of the text along with it, so files are attached only if no text is pasted.
    this.field.onpaste = (event) => {
      if (!event.clipboardData?.getData("text/plain")) receive(event, event.clipboardData);
    };
    // By default, the browser would replace the page with a dropped file.
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => receive(event, event.dataTransfer);
  }

  private attach(files: File[]): void {
    const reading = this.reading.then(() => this.read(files));
    this.reading = reading;
    // An unreadable file stops only a message that was sent during the read, before the user could see the error.
    void reading.then(() => {
      if (this.reading === reading) this.reading = Promise.resolve(true);
    });
  }

  private async read(files: File[]): Promise<boolean> {
    const model = await this.picker.chosen();
    const problems: string[] = [];
    for (const file of files) {
      try {
        if (isImage(file) && model?.capabilities?.includes("vision") === false)
          throw new Error(`${model.id} sees no images`);
        const attachment = await readAttachment(file);
        this.setAttachments([...this.attachments, attachment]);
        this.onChange();
      } catch (error) {
        problems.push(messageOf(error));
      }
    }
    this.notices.showProblem([...new Set(problems)].join("; "));
    this.focus();
    return problems.length === 0;
  }

  private setAttachments(attachments: Attachment[]): void {
    this.attachments = attachments;
    const items = attachments.map((attachment) => {
      const remove = () => {
        this.setAttachments(attachments.filter((other) => other !== attachment));
        this.onChange();
        this.focus();
      };
      return element("li", {}, [
        thumbnail(attachment),
        button("×", remove, { ariaLabel: `Remove ${attachment.name}` }),
      ]);
    });
    this.list.replaceChildren(...items);
  }
}
