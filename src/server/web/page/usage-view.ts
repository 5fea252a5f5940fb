import { messageOf } from "../../../common/support/errors.ts";
import { chargedTokens, type UsageReport, type UsageRow } from "../../keys/usage.ts";
import type { Activity } from "../activity.ts";
import { element, find, setText } from "./dom.ts";
import type { Server } from "./server.ts";

const count = (value: number) => value.toLocaleString("en");

/** The dialog that shows what each named key has used of each model. */
export class UsageView {
  private readonly opener = find("show-usage", HTMLButtonElement);
  private readonly dialog = find("usage-dialog", HTMLDialogElement);
  private readonly rows = find("usage", HTMLTableSectionElement);
  private readonly problem = find("usage-problem", HTMLElement);
  private shown = "";

  constructor(private readonly server: Server) {
    this.opener.onclick = () => {
      this.dialog.showModal();
      void this.refresh();
    };
  }

  follow({ counts_usage: counts }: Activity): void {
    this.opener.hidden = !counts;
    if (this.dialog.open) void this.refresh();
  }

  private async refresh(): Promise<void> {
    try {
      const report = await this.server.json<UsageReport>("usage");
      setText(this.problem, "");
      if (JSON.stringify(report) !== this.shown) this.rows.replaceChildren(...rowsOf(report));
      this.shown = JSON.stringify(report);
    } catch (error) {
      setText(this.problem, messageOf(error));
    }
  }
}

/** A row for each key, and under it one for each of its models. */
function rowsOf({ today, usage, budgets }: UsageReport): HTMLElement[] {
  function row(name: string, rows: UsageRow[], className: string, budget?: number): HTMLElement {
    const spent = count(chargedTokens(rows.filter(({ day }) => day === today)));
    const sum = (field: "requests" | "cached_tokens") => count(rows.reduce((total, each) => total + each[field], 0));
    const figures = [
      budget ? `${spent} of ${count(budget)}` : spent,
      count(chargedTokens(rows)),
      sum("cached_tokens"),
      sum("requests"),
    ];
    const cells = figures.map((figure) => element("td", {}, [figure]));
    return element("tr", { className }, [element("th", { scope: "row" }, [name]), ...cells]);
  }
  const keys = [...new Set([...usage, ...budgets].map(({ key }) => key))].sort();
  return keys.flatMap((key) => {
    const own = usage.filter((each) => each.key === key);
    const models = [...Map.groupBy(own, ({ model }) => model)].map(([model, rows]) => row(model, rows, "model"));
    return [row(key, own, "key", budgets.find((each) => each.key === key)?.daily_tokens), ...models];
  });
}
