import UPlot from "uplot";
import { element, setText } from "../dom.ts";

/** How far back the plots reach. */
export const WINDOW_SECONDS = 120;

const HEIGHT = 104;

interface PlotKind {
  title: string;
  /** A second series is drawn dashed, in another colour. */
  hasSecondSeries?: boolean;
  format(value: number): string;
  /** The value axis reaches at least this high. */
  leastTop: number;
  style: "line" | "steps" | "dots";
  /** The steps that are allowed between ticks of the value axis. By default, uPlot chooses them. */
  ticks?: number[];
}

/** A small plot of the last two minutes. A screen reader gets only its caption, which gives the latest figure. */
export class Plot {
  readonly root: HTMLElement;
  private readonly figure = element("strong");
  private readonly note = element("small");
  private readonly chart: UPlot;

  constructor(kind: PlotKind) {
    const area = element("div", { className: "area", ariaHidden: "true" });
    const caption = element("figcaption", {}, [element("span", {}, [kind.title]), this.figure, this.note]);
    this.note.classList.toggle("second-series", kind.hasSecondSeries === true);
    this.root = element("figure", {}, [caption, area]);
    this.chart = new UPlot(optionsOf(kind), kind.hasSecondSeries ? [[], [], []] : [[], []], area);
    new ResizeObserver(() => {
      if (area.clientWidth > 0) this.chart.setSize({ width: area.clientWidth, height: HEIGHT });
    }).observe(area);
  }

  /** `data` starts with the times, in seconds from now. */
  show(figure: string, note: string, data: UPlot.AlignedData): void {
    setText(this.figure, figure);
    setText(this.note, note);
    this.chart.setData(data);
  }
}

/** The colour is read at each draw, so that the plots follow a switch between the light and dark themes. */
function colour(name: string): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function optionsOf({ hasSecondSeries, format, leastTop, style, ticks }: PlotKind): UPlot.Options {
  const axis = { stroke: colour("muted"), font: "11px Inter, system-ui, sans-serif", ticks: { show: false }, gap: 4 };
  const paths = { line: undefined, steps: UPlot.paths.stepped?.({ align: 1 }), dots: () => null }[style];
  const line = {
    width: 1.5,
    ...(paths && { paths }),
    points: { show: style === "dots", size: 5, fill: colour("accent") },
  };
  const first = { ...line, stroke: colour("accent"), fill: colour("wash") };
  const second = { ...line, stroke: colour("warm"), dash: [4, 3] };
  return {
    width: 100,
    height: HEIGHT,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { show: false },
    scales: {
      x: { time: false, range: [-WINDOW_SECONDS, 0] },
      y: { range: (_chart, _lowest, highest) => [0, Math.max(leastTop, highest * 1.1)] },
    },
    axes: [
      {
        ...axis,
        size: 20,
        grid: { show: false },
        splits: [-WINDOW_SECONDS, -WINDOW_SECONDS / 2, 0],
        values: (_chart, times) => times.map((time) => (time === 0 ? "now" : `${-time / 60} min`)),
      },
      {
        ...axis,
        size: 46,
        space: 24,
        ...(ticks && { incrs: ticks }),
        grid: { stroke: colour("line"), width: 1 },
        values: (_chart, values) => values.map((value) => (value === 0 ? "" : format(value))),
      },
    ],
    // uPlot's first series is the times.
    series: hasSecondSeries ? [{}, first, second] : [{}, first],
  };
}
