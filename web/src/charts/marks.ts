/** The signs on a chart: clipped points, NaN, resumes, alerts and death. */

import { number } from "../parts/format";
import { interpolate } from "../parts/search";
import { themed } from "../state/theme";
import type { Scale } from "./frame";
import type { Line } from "./lines";

type Context = CanvasRenderingContext2D;

/** SVG paths around the origin, shared with the key to the marks. */
export const SIGNS = {
  resume: "M4 0A4 4 0 1 1-4 0A4 4 0 1 1 4 0Z",
  alert: "M0-5 5 0 0 5-5 0Z",
  death: "M-4-4 4 4M4-4-4 4",
  clipped: "M0-4 4 3H-4Z",
};

const APART = 10;
const DEEPEST_STACK = 6;

function sign(context: Context, name: keyof typeof SIGNS, x: number, y: number, flip = 1): void {
  const path = new Path2D(SIGNS[name]);
  context.save();
  context.translate(x, y);
  context.scale(1, flip);
  // A halo sets it off from the lines beneath.
  const colour = context.strokeStyle;
  [context.strokeStyle, context.lineWidth] = [themed("surface"), name === "death" ? 5 : 3];
  context.stroke(path);
  [context.strokeStyle, context.lineWidth] = [colour, 2];
  if (name === "resume") context.fillStyle = themed("surface");
  if (name !== "death") context.fill(path);
  if (name === "resume" || name === "death") context.stroke(path);
  context.restore();
}

interface Triangle {
  name: string;
  x: number;
  flip: number;
  depth: number;
}

/** Triangles that would cover each other are stacked inwards, which keeps each at its step. */
function stack(triangles: Triangle[], name: string, x: number, flip: number): number | null {
  const close = triangles.filter((other) => other.flip === flip && Math.abs(other.x - x) < 8);
  if (close.some((other) => other.name === name)) return null;
  let depth = 0;
  while (depth < DEEPEST_STACK - 1 && close.some((other) => other.depth === depth)) depth++;
  triangles.push({ name, x, flip, depth });
  return depth;
}

/** A triangle at the edge, wherever the line or its band leaves the chart. */
function paintClipped(context: Context, scale: Scale, line: Line, triangles: Triangle[]): void {
  for (const flip of [1, -1]) {
    const values = flip === 1 ? line.high : line.low;
    const edge = flip === 1 ? -3 : scale.height + 1;
    let lastOut = -Infinity;
    let wasOut = false;
    line.x.forEach((value, n) => {
      const [x, y] = [scale.x(value), scale.y(values[n] ?? 0)];
      if (x < -0.5 || x > scale.width + 0.5) return;
      const isOut = flip === 1 ? y < -0.5 : y > scale.height + 0.5;
      if (isOut && !wasOut && x - lastOut > APART) {
        const depth = stack(triangles, line.name, x, flip);
        if (depth !== null) sign(context, "clipped", x, edge + flip * depth * 9, flip);
      }
      if (isOut) lastOut = x;
      wasOut = isOut;
    });
  }
}

/** A strip along the top for as long as any of a run's lines is not finite, named where it begins. */
function paintNonfinite(context: Context, scale: Scale, own: Line[], lane: number): boolean {
  const bad = own.flatMap((line) => line.marks.filter((mark) => mark.kind === "nonfinite"));
  bad.sort((a, b) => a.x - b.x);
  if (!bad[0]) return false;
  const y = 2 + (lane % 4) * 13;
  context.beginPath();
  for (const mark of bad) context.rect(scale.x(mark.x) - 1.5, y + 3, 3, 4);
  context.fill();
  const [text, start] = [number(bad[0].text), scale.x(bad[0].x)];
  context.font = `600 10px ${themed("sans")}`;
  context.textBaseline = "middle";
  context.textAlign = start > 34 ? "right" : "left";
  context.fillText(text, start > 34 ? start - 8 : start + 4, start > 34 ? y + 5 : y + 15);
  return true;
}

export function paintMarks(
  context: Context,
  scale: Scale,
  lines: Line[],
  opacity: (line: Line) => number,
): void {
  const triangles: Triangle[] = [];
  let lane = 0;
  for (const line of lines) {
    context.fillStyle = context.strokeStyle = line.colour;
    context.globalAlpha = opacity(line);
    paintClipped(context, scale, line, triangles);
    const own = lines.filter(({ name }) => name === line.name);
    if (line === own[0] && paintNonfinite(context, scale, own, lane)) lane++;
    for (const { kind, x } of line.marks) {
      const pixel = scale.x(x);
      if (kind === "nonfinite" || pixel < -0.5 || pixel > scale.width + 0.5) continue;
      const end = x < (line.x[0] ?? 0) ? line.y[0] : line.y.at(-1);
      const value = interpolate(line.x, line.y, x) ?? end;
      const y = value === undefined ? 0 : scale.y(value);
      sign(context, kind, pixel, Math.max(7, Math.min(y, scale.height - 5)));
    }
  }
}
