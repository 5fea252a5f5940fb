import type { Activity } from "../../activity.ts";
import { find, setText } from "../dom.ts";
import { percent } from "../format.ts";
import { Plots } from "./plots.ts";
import { RequestList } from "./request-list.ts";

/** On a screen this wide, the live view fits beside the chat. `styles/live.css` has the same width. */
const WIDE = "(width >= 960px)";

/** What the server is doing for all its clients. On a narrow screen it takes the chat's place. */
export class LiveView {
  private readonly panel = find("live", HTMLElement);
  private readonly stale = find("stale", HTMLElement);
  private readonly toggle = find("show-live", HTMLButtonElement);
  private readonly warmBar = find("warm-progress", HTMLProgressElement);
  private readonly warmShare = find("warm-share", HTMLElement);
  private readonly plots = new Plots(find("plots", HTMLElement));
  private readonly requests = new RequestList();

  constructor() {
    const wide = matchMedia(WIDE);
    wide.onchange = () => this.setShown(wide.matches);
    this.toggle.onclick = () => this.setShown(Boolean(this.panel.hidden));
    this.setShown(wide.matches);
  }

  update(activity: Activity): void {
    this.stale.hidden = true;
    const loaded = activity.models.some(({ state }) => state === "loaded");
    this.warmBar.value = loaded ? activity.warm_progress : 0;
    setText(this.warmShare, loaded ? percent(activity.warm_progress) : "no model loaded");
    this.plots.update(activity);
    this.requests.update(activity);
  }

  /** Gives the chat its place back, if this view has taken it. */
  makeWay(): void {
    if (!matchMedia(WIDE).matches) this.setShown(false);
  }

  interrupt(): void {
    this.stale.hidden = false;
    this.plots.interrupt();
  }

  private setShown(shown: boolean): void {
    this.panel.hidden = !shown;
    this.toggle.ariaExpanded = String(shown);
  }
}
