import { today } from "../../keys/ledger.ts";
import type { UsageReport } from "../../keys/usage.ts";
import { get } from "../http/endpoint.ts";

export const usage = get(["/usage"], "What the named keys have used this month", (exchange): UsageReport => {
  const { caller, ledger, namedKeys } = exchange;
  const maySee = (key: string) => caller?.admin || key === caller?.named?.name;
  return {
    today: today(),
    usage: ledger.thisMonth.filter(({ key }) => maySee(key)),
    budgets: namedKeys.flatMap(({ name: key, daily_tokens }) =>
      daily_tokens && maySee(key) ? { key, daily_tokens } : [],
    ),
  };
});
