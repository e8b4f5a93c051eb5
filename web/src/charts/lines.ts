/** From the curves that were fetched to the lines that are drawn. */

import type { Curve, Mark, Range, Run, Split } from "../data/types";
import { interpolate } from "../parts/search";
import { colourOf, lineName } from "../state/colours";

export interface Line {
  /** A run's name, or a group's. */
  name: string;
  runs: string[];
  colour: string;
  /** The place of its key among the chart's. */
  keyIndex: number;
  split: Split;
  x: number[];
  y: number[];
  step: number[];
  /** The band: the lowest and highest value logged at each point, by the run or by any seed. */
  low: number[];
  high: number[];
  /** As a curve's. */
  early: Range | null;
  bulk: Range | null;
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
  keyIndex: number;
  split: Split;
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

/** Each value is divided first, since a sum of huge ones need not be finite. */
const average = (values: number[]) => values.reduce((sum, v) => sum + v / values.length, 0);

function combined(ranges: (Range | null)[]): Range | null {
  const known = ranges.filter((range) => range !== null);
  return known.length ? [average(known.map((r) => r[0])), average(known.map((r) => r[1]))] : null;
}

/** The seeds' mean and extremes. Each seed kept its own spikes, so the points of all are needed. */
function mean(seeds: Line[]): Line {
  const [first] = seeds as [Line];
  if (seeds.length === 1) return first;
  const logged = new Map<number, { step: number; values: number[] }>();
  for (const seed of seeds) {
    seed.x.forEach((x, n) => {
      const point = logged.get(x) ?? { step: seed.step[n] ?? 0, values: [] };
      point.values.push(seed.low[n] ?? 0, seed.high[n] ?? 0);
      logged.set(x, point);
    });
  }
  const points = [...logged].sort(([a], [b]) => a - b);
  const across = (part: "y" | "low" | "high", x: number) =>
    seeds.flatMap((seed) => interpolate(seed.x, seed[part], x) ?? []);
  const raw = points.map(([x, { values }]) => [
    ...values,
    ...across("low", x),
    ...across("high", x),
  ]);
  return {
    ...first,
    runs: seeds.flatMap((seed) => seed.runs),
    x: points.map(([x]) => x),
    step: points.map(([, { step }]) => step),
    y: points.map(([x]) => average(across("y", x))),
    low: raw.map((values) => Math.min(...values)),
    high: raw.map((values) => Math.max(...values)),
    early: combined(seeds.map((seed) => seed.early)),
    bulk: combined(seeds.map((seed) => seed.bulk)),
    marks: seeds.flatMap((seed) => seed.marks).sort((a, b) => a.x - b.x),
  };
}

export function linesOf(fetched: Fetched[], axis: string, isZoomed: boolean, grouped: boolean) {
  const together = new Map<string, Line[]>();
  const marked = new Set<Run>();
  for (const { run, keyIndex, split, curve } of fetched) {
    const marks = marked.has(run) ? [] : placed(curve, axis, isZoomed);
    marked.add(run);
    for (const [x, step, text] of curve.nonfinite) marks.push({ kind: "nonfinite", x, step, text });
    const [name, colour] = [lineName(run, grouped), colourOf(run, grouped)];
    const { x, step, smooth: y, value, low = value, high = value, early, bulk } = curve;
    const line = {
      name,
      runs: [run.name],
      colour,
      keyIndex,
      split,
      x,
      y,
      step,
      low,
      high,
      early,
      bulk,
      marks,
    };
    const id = `${keyIndex} ${name}`;
    together.set(id, [...(together.get(id) ?? []), line]);
  }
  return [...together.values()].map(mean);
}
