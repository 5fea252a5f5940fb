import { SingleBar } from "cli-progress";
import { log } from "./log.ts";
import { formatBytes } from "./units.ts";

const LINE_EVERY_MS = 5000;

const BAR = {
  format: "  {bar} {amount}, {eta_formatted} left",
  barCompleteChar: "█",
  barIncompleteChar: "░",
  barsize: 30,
  etaBuffer: 200,
  clearOnComplete: true,
  // Otherwise the bar turns the terminal's line wrapping off, and Ctrl-C leaves it so.
  linewrap: true,
};

export interface Progress extends Disposable {
  /** Adds to the amount done. */
  advance(amount: number): void;
  /** Sets the amount done. */
  update(done: number): void;
  stop(): void;
}

/** Shows a long job on standard error: a bar on a terminal, a line now and then elsewhere. Amounts default to bytes. */
export function startProgress(
  label: string,
  total: number,
  format: (amount: number) => string = formatBytes,
): Progress {
  const describe = (done: number) => `${Math.floor((100 * done) / (total || 1))}% of ${format(total)}`;
  log.info(`${label} (${format(total)})`);
  const bar = process.stderr.isTTY ? new SingleBar(BAR) : undefined;
  bar?.start(total, 0, { amount: describe(0) });
  let current = 0;
  let loggedAt = performance.now();

  function update(done: number): void {
    current = done;
    if (bar) bar.update(done, { amount: describe(done) });
    else if (performance.now() - loggedAt >= LINE_EVERY_MS) {
      loggedAt = performance.now();
      log.info(`${label}: ${describe(done)}`);
    }
  }
  const stop = () => bar?.stop();
  return { update, advance: (amount) => update(current + amount), stop, [Symbol.dispose]: stop };
}
