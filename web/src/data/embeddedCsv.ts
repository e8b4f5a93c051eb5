import type { Series } from "./packed";
import type { Value } from "./types";

type Place = number | bigint;

/** A small step stays a number, so that it joins with those of the other series. */
const placeOf = (text: string): Place =>
  Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text);

function cell(value: Value | Place | undefined): string {
  const text = `${value ?? ""}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** The columns of `csv` in `steplog/ui/curves.py`. */
export function csvOf(
  run: string,
  keys: string[],
  find: (key: string) => Series | undefined,
  index: "step" | "elapsed",
): string {
  const columns = keys.map(find).map((series) => {
    if (!series) return new Map<Place, Value | undefined>();
    const values = series.exact.value ?? series.value.map((v) => (v === "nan" ? "NaN" : v));
    const steps = series.exact[index]?.map(placeOf) ?? series[index];
    return new Map<Place, Value | undefined>(steps.map((at, n) => [at ?? 0, values[n]]));
  });
  const places = [...new Set(columns.flatMap((column) => [...column.keys()]))].sort((a, b) =>
    a < b ? -1 : 1,
  );
  const titles = keys.map((key) => (key === "run" || key === index ? `user/${key}` : key));
  const rows = places.map((at) => [run, at, ...columns.map((column) => column.get(at))]);
  return [["run", index, ...titles], ...rows].map((row) => `${row.map(cell).join()}\n`).join("");
}
