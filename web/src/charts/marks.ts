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

/** A triangle at the edge, wherever the line or its band leaves the chart. */
function paintClipped(context: Context, scale: Scale, line: Line): void {
  for (const flip of [1, -1]) {
    const values = flip === 1 ? line.high : line.low;
    let lastOut = -Infinity;
    let wasOut = false;
    line.x.forEach((value, n) => {
      const [x, y] = [scale.x(value), scale.y(values[n] ?? 0)];
      if (x < -0.5 || x > scale.width + 0.5) return;
      const isOut = flip === 1 ? y < -0.5 : y > scale.height + 0.5;
      if (isOut && !wasOut && x - lastOut > APART) {
        sign(context, "clipped", x, flip === 1 ? -3 : scale.height + 1, flip);
      }
      if (isOut) lastOut = x;
      wasOut = isOut;
    });
  }
}

/** A strip along the top for as long as the values are not finite, named where it begins. */
function paintNonfinite(context: Context, scale: Scale, line: Line, lane: number): boolean {
  const bad = line.marks.filter((mark) => mark.kind === "nonfinite");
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

export function paintMarks(context: Context, scale: Scale, lines: Line[]): void {
  const lanes = new Map<string, number>();
  for (const line of lines) {
    context.fillStyle = context.strokeStyle = line.colour;
    paintClipped(context, scale, line);
    if (!lanes.has(line.name) && paintNonfinite(context, scale, line, lanes.size)) {
      lanes.set(line.name, lanes.size);
    }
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
