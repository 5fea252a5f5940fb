import UPlot from "uplot";
import { element, setText } from "../dom.ts";

/** How far back the plots reach. */
export const WINDOW_SECONDS = 120;

const HEIGHT = 104;

export interface PlotKind {
  title: string;
  /** One name a series. The first is drawn in the accent colour, and the second dashed. */
  series: string[];
  format(value: number): string;
  /** The value axis reaches at least this high. */
  leastTop: number;
  style: "line" | "steps" | "dots";
  /** The gaps allowed between the value axis's ticks, where not any will do. */
  ticks?: number[];
}

/** A small plot over the last two minutes, under its latest figure, which is also what a screen reader gets. */
export class Plot {
  readonly root: HTMLElement;
  private readonly figure = element("strong");
  private readonly note = element("small");
  private readonly chart: UPlot;

  constructor(kind: PlotKind) {
    const area = element("div", { className: "area", ariaHidden: "true" });
    const caption = element("figcaption", {}, [element("span", {}, [kind.title]), this.figure, this.note]);
    this.note.classList.toggle("second-series", kind.series.length > 1);
    this.root = element("figure", {}, [caption, area]);
    this.chart = new UPlot(optionsOf(kind), [[], ...kind.series.map(() => [])], area);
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

/** Read at each draw, so that the plots follow a change between light and dark. */
function colour(name: string): () => string {
  return () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

function optionsOf({ series, format, leastTop, style, ticks }: PlotKind): UPlot.Options {
  const axis = { stroke: colour("muted"), font: "11px Inter, system-ui, sans-serif", ticks: { show: false }, gap: 4 };
  const paths = { line: undefined, steps: UPlot.paths.stepped?.({ align: 1 }), dots: () => null }[style];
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
    series: [
      {},
      ...series.map((label, index) => ({
        label,
        width: 1.5,
        ...(index === 0
          ? { stroke: colour("accent"), fill: colour("wash") }
          : { stroke: colour("warm"), dash: [4, 3] }),
        ...(paths && { paths }),
        points: { show: style === "dots", size: 5, fill: colour("accent") },
      })),
    ],
  };
}
