import type { Metrics } from "../../common/inference/metrics.ts";
import type { StepReport } from "../../common/protocol/worker.ts";

/** One worker's part of the server's metrics. The gauges are sums over all workers, so each adds its changes. */
export class StepMetrics {
  private share = { running: 0, queued: 0, usedCells: 0, totalCells: 0 };

  constructor(private readonly metrics: Metrics) {}

  record(report: StepReport, totalCells: number): void {
    const { load, milliseconds, preempted, restoredTokens, coldShape } = report;
    const { metrics } = this;
    // Those that finished in the step no longer count as running.
    const finished = report.outputs.filter((output) => output.finished).length;
    if (milliseconds > 0) metrics.recordStep(milliseconds, load.running + finished);
    if (coldShape) metrics.coldShapes.inc();
    if (preempted > 0) metrics.preemptions.inc(preempted);
    if (restoredTokens > 0) metrics.restoredTokens.inc(restoredTokens);
    this.setShare({ running: load.running, queued: load.waiting, usedCells: load.usedCells, totalCells });
  }

  /** For a worker that has just started or, with no cells, ended. */
  reset(totalCells: number): void {
    this.setShare({ running: 0, queued: 0, usedCells: 0, totalCells });
  }

  private setShare(share: typeof this.share): void {
    for (const gauge of ["running", "queued", "usedCells", "totalCells"] as const) {
      if (share[gauge] !== this.share[gauge]) this.metrics[gauge].inc(share[gauge] - this.share[gauge]);
    }
    this.share = share;
  }
}
