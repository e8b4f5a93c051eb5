/** The lines and their bands. */

import { themed } from "../state/theme";
import type { Scale } from "./frame";
import type { Line } from "./lines";
import { paintMarks } from "./marks";

type Context = CanvasRenderingContext2D;

const DASHES = [[], [5, 3], [1.5, 3], [8, 3, 1.5, 3]];
/** Twice the width of the spans that are fetched, so that each column has a high and a low. */
const COLUMN = 4;
const DOTS_APART = 12;

export const dashOf = (style: number) => DASHES[style % DASHES.length] ?? [];

/** A point of the band's edge, and where the line is there. */
type Vertex = [x: number, y: number, line: number];

/** The highest, or lowest, point in each column of pixels, so that no spike falls between two. */
function edge(line: Line, values: number[], sign: number, scale: Scale): Vertex[] {
  const points: Vertex[] = [];
  let column = Number.NaN;
  line.x.forEach((value, n) => {
    const [x, y, last] = [scale.x(value), scale.y(values[n] ?? 0), points.at(-1)];
    const vertex: Vertex = [x, y, scale.y(line.y[n] ?? 0)];
    if (!last || Math.floor(x / COLUMN) !== column) points.push(vertex);
    else if (sign * y < sign * last[1]) points[points.length - 1] = vertex;
    column = Math.floor(x / COLUMN);
  });
  return points;
}

/** A band is too faint for a sliver of it to be seen, so each spike also gets a stroke. */
function paintSpikes(context: Context, points: Vertex[]): void {
  const reach = ([, y, line]: Vertex) => Math.abs(y - line);
  const usual = points.map(reach).sort((a, b) => a - b)[points.length >> 1] ?? 0;
  context.beginPath();
  points.forEach((point, n) => {
    const [before = point, after = point] = [points[n - 2], points[n + 2]];
    const around = Math.max(usual, Math.min(reach(before), reach(after)));
    if (reach(point) < Math.max(8, 3 * around)) return;
    context.moveTo(point[0], point[2]);
    context.lineTo(point[0], point[1]);
  });
  context.stroke();
}

function paintBand(context: Context, line: Line, scale: Scale, strength: number): void {
  if (line.y.every((y, n) => y === line.low[n] && y === line.high[n])) return;
  const [top, bottom] = [edge(line, line.high, 1, scale), edge(line, line.low, -1, scale)];
  context.beginPath();
  for (const [x, y] of [...top, ...[...bottom].reverse()]) context.lineTo(x, y);
  context.fillStyle = context.strokeStyle = line.colour;
  context.globalAlpha = line.runs.length > 1 ? Math.max(strength, 0.16) : strength;
  context.fill();
  if (line.runs.length > 1) return;
  context.lineWidth = 1;
  // Where the points are far apart the band has no area, and its outline is the raw line.
  if (line.x.length < 2 * top.length) context.stroke();
  context.globalAlpha = 0.7;
  paintSpikes(context, top);
  paintSpikes(context, bottom);
}

function paintLine(context: Context, line: Line, scale: Scale, width: number): void {
  const points = line.x.map((x, n) => [scale.x(x), scale.y(line.y[n] ?? 0)] as const);
  const length = (points.at(-1)?.[0] ?? 0) - (points[0]?.[0] ?? 0);
  context.fillStyle = context.strokeStyle = line.colour;
  context.lineWidth = width;
  context.setLineDash(dashOf(line.style));
  context.beginPath();
  for (const [x, y] of points) context.lineTo(x, y);
  context.stroke();
  context.setLineDash([]);
  if (points.length > 2 && length / points.length < DOTS_APART) return;
  context.beginPath();
  for (const [x, y] of points) {
    context.moveTo(x, y);
    context.arc(x, y, points.length === 1 ? 3 : width * 0.5 + 1, 0, 2 * Math.PI);
  }
  context.fill();
}

/** The lines of the run `strong`, if there are any, stand out. `at` is a place to point out. */
export function paint(
  context: Context,
  scale: Scale,
  lines: Line[],
  strong: string,
  at: number | null,
) {
  const front = lines.filter((line) => line.runs.includes(strong));
  // The first rows of the table are painted last, and so lie on top.
  const back = lines.filter((line) => !front.includes(line)).reverse();
  const dimmed = front.length ? 0.2 : 1;
  const count = new Set(lines.map((line) => line.name)).size;
  const strength = Math.max(0.035, 0.26 / Math.sqrt(count));

  context.save();
  context.beginPath();
  context.rect(-3, 0, scale.width + 6, scale.height);
  context.clip();
  context.lineJoin = "bevel";
  if (at !== null) {
    context.fillStyle = themed("accent-soft");
    context.fillRect(scale.x(at) - 5, 0, 10, scale.height);
  }
  if (!front.length) for (const line of back) paintBand(context, line, scale, strength);
  context.globalAlpha = dimmed;
  for (const line of back) paintLine(context, line, scale, count > 12 ? 1.2 : 1.5);
  for (const line of front) paintBand(context, line, scale, 0.3);
  context.globalAlpha = 1;
  for (const line of front) paintLine(context, line, scale, 2.2);
  context.restore();

  context.globalAlpha = dimmed;
  paintMarks(context, scale, back);
  context.globalAlpha = 1;
  paintMarks(context, scale, front);
}
