/** From the curves that were fetched to the lines that are drawn. */

import type { Curve, Mark, Run } from "../data/types";
import { interpolate } from "../parts/search";
import { colourOf, lineName } from "../state/colours";

export interface Line {
  /** A run's name, or a group's. */
  name: string;
  runs: string[];
  colour: string;
  /** The place of its key among the chart's. */
  style: number;
  x: number[];
  y: number[];
  step: number[];
  /** The band: the values before smoothing, or the lowest and highest seed. */
  low: number[];
  high: number[];
  marks: Placed[];
}

export interface Placed {
  kind: Mark["kind"] | "nonfinite";
  x: number;
  step: number;
  text: string;
}

export interface Fetched {
  run: Run;
  style: number;
  curve: Curve;
}

/** Marks come by step. On another axis they go where the curve was at that step. */
function placed({ marks, x, step }: Curve, axis: string, isZoomed: boolean): Placed[] {
  if (axis === "step") return marks.map((mark) => ({ ...mark, x: mark.step }));
  const order = [...step.keys()].sort((a, b) => (step[a] ?? 0) - (step[b] ?? 0));
  const [steps, xs] = [order.map((n) => step[n] ?? 0), order.map((n) => x[n] ?? 0)];
  return marks.flatMap((mark) => {
    const end = mark.step < (steps[0] ?? 0) ? xs[0] : xs.at(-1);
    const at = interpolate(steps, xs, mark.step) ?? (isZoomed ? undefined : end);
    return at === undefined ? [] : [{ ...mark, x: at }];
  });
}

/** The mean of the seeds that have got as far as each point of the longest. */
function mean(seeds: Line[]): Line {
  const reach = (line: Line) => line.x.at(-1) ?? -Infinity;
  const longest = seeds.reduce((a, b) => (reach(b) > reach(a) ? b : a));
  if (seeds.length === 1) return longest;
  const across = longest.x.map((x) => seeds.flatMap((s) => interpolate(s.x, s.y, x) ?? []));
  return {
    ...longest,
    runs: seeds.flatMap((seed) => seed.runs),
    y: across.map((values) => values.reduce((sum, value) => sum + value, 0) / values.length),
    low: across.map((values) => Math.min(...values)),
    high: across.map((values) => Math.max(...values)),
    marks: seeds.flatMap((seed) => seed.marks),
  };
}

export function linesOf(fetched: Fetched[], axis: string, isZoomed: boolean, grouped: boolean) {
  const together = new Map<string, Line[]>();
  const marked = new Set<Run>();
  for (const { run, style, curve } of fetched) {
    const marks = marked.has(run) ? [] : placed(curve, axis, isZoomed);
    marked.add(run);
    for (const [x, step, text] of curve.nonfinite) marks.push({ kind: "nonfinite", x, step, text });
    const [name, colour] = [lineName(run, grouped), colourOf(run, grouped)];
    const { x, step, smooth: y, value } = curve;
    const line = {
      name,
      runs: [run.name],
      colour,
      style,
      x,
      y,
      step,
      low: value,
      high: value,
      marks,
    };
    together.set(`${style} ${name}`, [...(together.get(`${style} ${name}`) ?? []), line]);
  }
  return [...together.values()].map(mean);
}
