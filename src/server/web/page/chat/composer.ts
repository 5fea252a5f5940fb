import { messageOf } from "../../../../common/support/errors.ts";
import { button, element, find } from "../dom.ts";
import type { ModelPicker } from "../models/model-picker.ts";
import { type Attachment, isImage, readAttachment, thumbnail } from "./attachments.ts";
import type { Notices } from "./notices.ts";
import type { Message } from "./turns.ts";

/** The box at the foot of the chat. Its one button sends or, during a reply, stops. */
export class Composer {
  /** Called when the person changes the text or the files. */
  onChange = () => {};
  private readonly form = find("composer", HTMLFormElement);
  private readonly field = find("message", HTMLTextAreaElement);
  private readonly button = find("send", HTMLButtonElement);
  private readonly list = find("attachments", HTMLElement);
  private attachments: Attachment[] = [];
  /** Settles when every chosen file has been read, with whether the latest ones could be. */
  private reading = Promise.resolve(true);
  private busy = false;

  constructor(
    private readonly notices: Notices,
    private readonly picker: ModelPicker,
  ) {}

  get message(): Message {
    return { text: this.field.value, attachments: this.attachments };
  }

  /** Nothing is sent before `ready` settles, since until then the box or the conversation is still being filled. */
  listen(ready: () => Promise<unknown>, send: () => void, stop: () => void): void {
    this.form.onsubmit = async (event) => {
      event.preventDefault();
      this.focus();
      if (this.busy) return stop();
      const [whole] = await Promise.all([this.reading, ready()]);
      if (whole && !this.busy && (this.field.value.trim() || this.attachments.length > 0)) send();
    };
    // The second click of a double one would land on Stop.
    this.button.onclick = (event) => (event.detail > 1 ? event.preventDefault() : undefined);
    this.field.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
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

  /** Puts back a message, before whatever has been written since. */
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
    // Text copied from an office program comes with a picture of itself.
    this.field.onpaste = (event) => {
      if (!event.clipboardData?.getData("text/plain")) receive(event, event.clipboardData);
    };
    // Left to the browser, a dropped file would replace the page.
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => receive(event, event.dataTransfer);
  }

  private attach(files: File[]): void {
    const reading = this.reading.then(() => this.read(files));
    this.reading = reading;
    // A failure holds back only a message that was sent before it showed.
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
