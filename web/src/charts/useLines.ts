import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { ChartSpec, Run, Window } from "../data/types";
import { recoveries } from "../state/overview";
import { useStore } from "../state/store";
import { type Fetched, linesOf } from "./lines";
import { Loader } from "./loader";
import type { Settings } from "./settings";

/** A chart's lines as far as they have arrived. `has` says whether a run has a key. */
export function useLines(
  { keys, splits, schedule }: ChartSpec,
  runs: Run[],
  has: (run: Run, key: string) => boolean,
  settings: Settings,
  width: number,
) {
  const { x, logX: log, system, grouped } = settings;
  const weight = schedule ? 0 : settings.weight;
  const [from, to] = settings.zoom ?? [];
  const [arrivals, setArrivals] = useState(0);
  const [loader] = useState(() => new Loader(() => setArrivals((count) => count + 1)));
  // Two points for every two pixels, in steps, so that a small resize fetches nothing.
  const buckets = Math.min(2000, 100 * Math.ceil(width / 200));
  const window = useMemo<Window>(() => {
    const zoom: Window["zoom"] = from === undefined || to === undefined ? null : [from, to];
    return { x, zoom, log, buckets, weight, system };
  }, [x, from, to, log, buckets, weight, system]);

  const pairs = keys.flatMap((key, keyIndex) =>
    runs.filter((run) => has(run, key)).map((run) => ({ key, keyIndex, run })),
  );
  const wanted = pairs.map(({ key, run }) => ({ key, run: run.name, stamp: run.stamp }));
  const summary = JSON.stringify([
    wanted,
    useStore(recoveries),
    grouped && runs.map((r) => r.group),
  ]);

  // Among the dependencies, `summary` stands for `wanted`, and `arrivals` for the loader's curves.
  useLayoutEffect(() => {
    if (window.buckets) loader.want(wanted, window);
  }, [loader, summary, window]);
  useEffect(() => () => loader.stop(), [loader]);

  const { lines, fetched } = useMemo(() => {
    const fetched = pairs.flatMap<Fetched>(({ key, keyIndex, run }) => {
      const curve = loader.curve(key, run.name, window);
      return curve ? [{ run, keyIndex, split: splits[keyIndex] ?? "train", curve }] : [];
    });
    return { fetched, lines: linesOf(fetched, window.x, window.zoom !== null, grouped) };
  }, [summary, arrivals, window, grouped]);

  return {
    lines,
    wanted,
    error: loader.error,
    isComplete: loader.has(wanted, window),
    logged: fetched.reduce((sum, { curve }) => sum + curve.total, 0),
    shown: fetched.reduce((sum, { curve }) => sum + curve.x.length, 0),
  };
}
