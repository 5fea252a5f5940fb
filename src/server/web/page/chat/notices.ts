import { find, setText } from "../dom.ts";

/** The two strips above the message box. One shows an error, and the other offers an action such as Undo. */
export class Notices {
  private readonly problem = find("problem", HTMLElement);
  private readonly notice = find("notice", HTMLElement);
  private readonly action = find("notice-action", HTMLButtonElement);
  private concernsServer = false;
  private wasSilent = false;

  /** A problem that `concernsServer` is cleared as soon as the server answers again. */
  showProblem(text: string, concernsServer = false): void {
    this.problem.textContent = text;
    this.concernsServer = concernsServer;
  }

  serverIsSilent(): void {
    this.wasSilent = true;
  }

  serverAnswers(): void {
    if (this.wasSilent && this.concernsServer) this.showProblem("");
    this.wasSilent = false;
  }

  /** Whatever the server refused before it restarted may work now. */
  serverRestarted(): void {
    this.showProblem("");
  }

  offer(text: string, label: string, act: () => void): void {
    this.notice.hidden = false;
    setText(find("notice-text", HTMLElement), text);
    setText(this.action, label);
    this.action.onclick = () => {
      this.clear();
      act();
    };
  }

  withdrawOffer(): void {
    this.notice.hidden = true;
  }

  clear(): void {
    this.withdrawOffer();
    this.showProblem("");
  }
}
