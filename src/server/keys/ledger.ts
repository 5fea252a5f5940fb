import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { writeAtomically } from "../../common/support/atomic.ts";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { dataPath } from "../../common/support/paths.ts";
import { readStoredJson } from "../../common/support/stored-json.ts";
import { lockFile } from "../../common/system/file-lock.ts";
import { chargedTokens, mergeRows, type UsageRow } from "./usage.ts";

/** A server that is killed loses the counts of this long at most. */
const SAVE_MS = 2000;

const Count = Type.Integer({ minimum: 0 });
const MonthFile = Type.Object({
  version: Type.Literal(1),
  usage: Type.Array(
    Type.Object({
      ...{ day: Type.String(), key: Type.String(), model: Type.String() },
      ...{ requests: Count, prompt_tokens: Count, cached_tokens: Count, generated_tokens: Count },
    }),
  ),
});

export function usageFolder(): string {
  return dataPath("usage");
}

/** The local date, as in 2027-01-31. */
export function today(): string {
  const now = new Date();
  return new Date(now.getTime() - now.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
}

const monthOf = (day: string) => day.slice(0, 7);

/**
 * Counts what each named key uses, and keeps that in a file for each month. A save adds to what the file holds, so
 * several servers can share the folder.
 */
export class Ledger {
  private saved: UsageRow[] = [];
  private unsaved: UsageRow[] = [];
  private saving: Promise<void> = Promise.resolve();
  private timer?: Timer;
  private lastFault?: string;

  /** Without a folder, it counts only in memory. */
  constructor(private readonly folder?: string) {}

  static async open(folder?: string): Promise<Ledger> {
    const ledger = new Ledger(folder);
    if (!folder) return ledger;
    try {
      ledger.saved = await readMonth(join(folder, `${monthOf(today())}.json`));
    } catch (error) {
      ledger.report(error);
    }
    return ledger;
  }

  get thisMonth(): UsageRow[] {
    const month = monthOf(today());
    return mergeRows([...this.saved, ...this.unsaved].filter(({ day }) => day.startsWith(month)));
  }

  spentToday(key: string): number {
    const day = today();
    return chargedTokens([...this.saved, ...this.unsaved].filter((row) => row.key === key && row.day === day));
  }

  record(row: Omit<UsageRow, "day">): void {
    this.unsaved.push({ day: today(), ...row });
    this.timer ??= setTimeout(() => this.save(), SAVE_MS).unref();
  }

  /** It never rejects. What cannot be saved stays in memory, and is tried again with the next save. */
  save(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.saving = this.saving.then(() => this.write()).catch((error) => this.report(error));
    return this.saving;
  }

  private async write(): Promise<void> {
    this.unsaved = mergeRows(this.unsaved);
    if (!this.folder) return;
    for (const [month, rows] of Map.groupBy(this.unsaved, ({ day }) => monthOf(day))) {
      await mkdir(this.folder, { recursive: true });
      await using _ = await lockFile(join(this.folder, ".lock"), () => {});
      const path = join(this.folder, `${month}.json`);
      const usage = mergeRows([...(await readMonth(path)), ...rows]);
      const text = JSON.stringify({ version: 1, usage });
      await writeAtomically(path, (temporary) => writeFile(temporary, text, { mode: 0o600, flush: true }));
      this.saved = usage;
      this.unsaved = this.unsaved.filter((row) => !rows.includes(row));
    }
  }

  private report(error: unknown): void {
    const fault = messageOf(error);
    if (fault !== this.lastFault) log.warn(`the keys' usage is counted only in memory: ${fault}`);
    this.lastFault = fault;
  }
}

/** A file that cannot be understood throws, so that it is never overwritten. */
async function readMonth(path: string): Promise<UsageRow[]> {
  if (!existsSync(path)) return [];
  const stored = await readStoredJson(path);
  if (Value.Check(MonthFile, stored)) return stored.usage;
  throw new UserError(`${path} is damaged or from a later release, so move it away`);
}
