/** What some requests have cost. `prompt_tokens` are those computed, and `cached_tokens` those reused. */
export interface Counts {
  requests: number;
  prompt_tokens: number;
  cached_tokens: number;
  generated_tokens: number;
}

/** What one key has used of one model on one day, by the server's calendar. */
export interface UsageRow extends Counts {
  day: string;
  key: string;
  model: string;
}

/** The answer to `GET /usage`: the rows of this month, and the budgets of the keys that have one. */
export interface UsageReport {
  today: string;
  usage: UsageRow[];
  budgets: { key: string; daily_tokens: number }[];
}

/** The tokens that count against a budget. Cached ones are free, since an agent sends them again with every turn. */
export function chargedTokens(rows: Counts[]): number {
  return rows.reduce((sum, row) => sum + row.prompt_tokens + row.generated_tokens, 0);
}

/** Adds up the rows that have the same day, key and model. */
export function mergeRows(rows: UsageRow[]): UsageRow[] {
  const groups = Map.groupBy(rows, ({ day, key, model }) => JSON.stringify([day, key, model]));
  return [...groups.values()].map((group) =>
    group.reduce((sum, row) => ({
      day: row.day,
      key: row.key,
      model: row.model,
      requests: sum.requests + row.requests,
      prompt_tokens: sum.prompt_tokens + row.prompt_tokens,
      cached_tokens: sum.cached_tokens + row.cached_tokens,
      generated_tokens: sum.generated_tokens + row.generated_tokens,
    })),
  );
}
