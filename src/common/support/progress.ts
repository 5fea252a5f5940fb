import { SingleBar } from "cli-progress";
import { log } from "./log.ts";
import { formatBytes } from "./units.ts";

const LINE_EVERY_MS = 5000;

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
  const display = process.stderr.isTTY ? barDisplay(total, describe) : lineDisplay(label, describe);
  let current = 0;
  const update = (done: number): void => {
    current = done;
    display.update(done);
  };
  const stop = () => display.stop();
  return { update, advance: (amount) => update(current + amount), stop, [Symbol.dispose]: stop };
}

type Display = Pick<Progress, "update" | "stop">;

function barDisplay(total: number, describe: (done: number) => string): Display {
  const bar = new SingleBar({
    format: "  {bar} {amount}, {eta_formatted} left",
    barCompleteChar: "█",
    barIncompleteChar: "░",
    barsize: 30,
    etaBuffer: 200,
    clearOnComplete: true,
    // Otherwise the bar turns the terminal's line wrapping off, and Ctrl-C leaves it so.
    linewrap: true,
  });
  bar.start(total, 0, { amount: describe(0) });
  return { update: (done) => bar.update(done, { amount: describe(done) }), stop: () => bar.stop() };
}

function lineDisplay(label: string, describe: (done: number) => string): Display {
  let shownAt = performance.now();
  return {
    update(done) {
      if (performance.now() - shownAt < LINE_EVERY_MS) return;
      shownAt = performance.now();
      log.info(`${label}: ${describe(done)}`);
    },
    stop() {},
  };
}
