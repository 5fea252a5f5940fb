import type { Health } from "../../../common/inference/inference.ts";
import { find, setText } from "./dom.ts";

/** The strip under the header, which shows only while the server is not ready. */
export class Banner {
  private readonly strip = find("banner", HTMLElement);
  private readonly text = find("banner-text", HTMLElement);
  private readonly bar = find("banner-progress", HTMLProgressElement);

  showHealth(health: Health): void {
    if (health.status === "ok") this.strip.hidden = true;
    else if (health.status === "failed" || health.status === "stopping") this.showTrouble(health.detail);
    else {
      this.show(health.detail, false);
      if (health.progress === undefined) this.bar.removeAttribute("value");
      else this.bar.value = health.progress;
    }
  }

  showTrouble(text: string): void {
    this.show(text, true);
  }

  private show(text: string, trouble: boolean): void {
    this.strip.hidden = false;
    this.strip.classList.toggle("trouble", trouble);
    this.bar.hidden = trouble;
    setText(this.text, text);
  }
}
