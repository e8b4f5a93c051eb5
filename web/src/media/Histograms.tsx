import { useMemo } from "preact/hooks";
import type { Scale } from "../charts/frame";
import { type Picture, useFrame } from "../charts/useFrame";
import { source } from "../data/source";
import type { Histogram, Range, Run, Stepped } from "../data/types";
import { number } from "../parts/format";
import { useAnswer } from "../parts/hooks";
import { stampOf } from "../state/selection";
import { themed } from "../state/theme";

/** The shaded bands, from the outermost inwards, by the share of the values below each. */
const TAILS = [0, 0.01, 0.07, 0.16, 0.31];
const AXES = { kind: "step", logX: false, logY: false };
const PROFILE = 0.22;

function quantile({ counts, edges }: Histogram, share: number): number {
  let left = share * counts.reduce((sum, count) => sum + count, 0);
  let reached = edges[0] ?? 0;
  for (const [n, count] of counts.entries()) {
    if (!count) continue;
    const [low, high] = [edges[n] ?? 0, edges[n + 1] ?? 0];
    if (left <= count) return low + ((high - low) * left) / count;
    [left, reached] = [left - count, high];
  }
  return reached;
}

function paintBands(context: CanvasRenderingContext2D, scale: Scale, all: Stepped<Histogram>[]) {
  const trace = (share: number) => all.map((h) => [scale.x(h.step), scale.y(quantile(h, share))]);
  const follow = (points: number[][]) => {
    context.beginPath();
    for (const [x = 0, y = 0] of points) context.lineTo(x, y);
  };
  context.globalAlpha = 0.16;
  for (const tail of TAILS) {
    follow([...trace(tail), ...trace(1 - tail).reverse()]);
    context.fill();
  }
  context.globalAlpha = 1;
  context.lineWidth = 1.5;
  follow(trace(0.5));
  context.stroke();
}

/** The histogram at the slider's step, on its side. Bins may be unequal, so this is their density. */
function paintProfile(
  context: CanvasRenderingContext2D,
  scale: Scale,
  { counts, edges }: Histogram,
) {
  const bars = counts.map((count, n) => {
    const [bottom, top] = [scale.y(edges[n] ?? 0), scale.y(edges[n + 1] ?? 0)];
    const height = Math.max(bottom - top, 0.5);
    return { top, height, density: count / height };
  });
  const most = Math.max(...bars.map((bar) => bar.density));
  const left = scale.width * (1 - PROFILE) + 8;
  context.beginPath();
  for (const { top, height, density } of bars) {
    context.rect(left, top, (density / most) * (scale.width - left + 10), height);
  }
  context.globalAlpha = 0.8;
  context.fill();
}

interface Props {
  run: Run;
  name: string;
  at: number;
  current: Histogram;
  colour: string;
}

/** A distribution over time, as bands of quantiles, beside its histogram at one step. */
export function Histograms({ run, name, at, current, colour }: Props) {
  const ask = (signal: AbortSignal) => source.histograms(run.name, name, signal);
  const { answer, error } = useAnswer(ask, [run.name, name], stampOf([run]));
  const picture = useMemo<Picture>(() => {
    const all = answer?.length ? answer : [{ ...current, step: at }];
    const [first, last] = [all[0]?.step ?? 0, all.at(-1)?.step ?? 0];
    const ends = [...all, current].flatMap((each) => [quantile(each, 0), quantile(each, 1)]);
    const [low, high] = [Math.max(-1e30, Math.min(...ends)), Math.min(1e30, Math.max(...ends))];
    const margin = (high - low) * 0.04 || Math.abs(low) * 0.1 || 1;
    const x: Range = [first, first + (last - first || 1) / (1 - PROFILE)];
    return {
      x,
      y: [low - margin, high + margin],
      paint(context, scale) {
        // The profile's side has no steps, so its part of the axis is covered.
        context.fillStyle = themed("surface");
        context.fillRect(scale.width * (1 - PROFILE) + 4, 0, scale.width, scale.height + 2);
        context.fillRect(scale.width * (1 - PROFILE) + 14, scale.height, scale.width, 30);
        context.fillStyle = context.strokeStyle = colour;
        paintBands(context, scale, all);
        paintProfile(context, scale, current);
        context.fillStyle = themed("text");
        context.globalAlpha = 0.5;
        context.fillRect(scale.x(at) - 0.5, 0, 1, scale.height);
      },
    };
  }, [answer, current, at, colour]);
  const { ref, isCurrent } = useFrame(AXES, picture);
  const [least, median, most] = [0, 0.5, 1].map((share) => number(quantile(current, share), 3));
  return (
    <>
      <div class="plot" aria-busy={!answer || !isCurrent}>
        <div class="canvas" ref={ref} />
      </div>
      <p class={error ? "bad" : "muted"}>
        {error ?? `From ${least} to ${most}, median about ${median}`}
      </p>
    </>
  );
}
