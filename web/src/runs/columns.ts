import type { Columns, Json, Run } from "../data/types";
import { plain } from "../parts/format";
import { byName } from "../state/colours";

/** A run whose training loss is NaN may still have an earlier, fine validation loss. */
const isBroken = (run: Run) => run.last.some((point) => typeof point?.[1] === "string");

function reader(columns: Columns, id: string): ((run: Run) => Json | undefined) | undefined {
  if (id === "name" || id === "state" || id === "step") return (run) => run[id];
  const config = columns.config.findIndex(({ key }) => id === `config:${key}`);
  if (config >= 0) return (run) => run.config[config];
  for (const part of ["last", "best"] as const) {
    const n = columns.metrics.findIndex(({ key }) => id === `${part}:${key}`);
    if (n >= 0) return (run) => (isBroken(run) ? null : run[part][n]?.[1]);
  }
  return undefined;
}

/** In either direction, runs with no value come last, and so does one that ended in NaN. */
export function sorted(runs: Run[], columns: Columns, sort: string): Run[] {
  const read = reader(columns, sort.replace(/^-/, ""));
  if (!read) return runs;
  const sign = sort.startsWith("-") ? -1 : 1;
  return [...runs].sort((first, second) => {
    const [a, b] = [read(first), read(second)];
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    const isNumeric = typeof a === "number" && typeof b === "number";
    return sign * (isNumeric ? a - b : byName(plain(a), plain(b)));
  });
}

/** Clicks go through best first, the reverse, and the usual order. */
export function nextSort(sort: string, id: string, highestFirst: boolean): string {
  const [first, second] = highestFirst ? [`-${id}`, id] : [id, `-${id}`];
  return sort === first ? second : sort === second ? "" : first;
}
