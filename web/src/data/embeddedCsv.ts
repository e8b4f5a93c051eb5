import type { Series } from "./packed";
import type { Value } from "./types";

function cell(value: Value | undefined): string {
  const text = `${value ?? ""}`;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** The columns of `csv` in `steplog/ui/details.py`. */
export function csvOf(
  run: string,
  keys: string[],
  find: (key: string) => Series | undefined,
  index: "step" | "elapsed",
): string {
  const columns = keys.map(find).map((series) => {
    const values = series?.value.map((value) => (value === "nan" ? "NaN" : value)) ?? [];
    return new Map(series?.[index].map((at, n) => [at ?? 0, values[n]]));
  });
  const places = [...new Set(columns.flatMap((column) => [...column.keys()]))].sort(
    (a, b) => a - b,
  );
  const titles = keys.map((key) => (key === "run" || key === index ? `user/${key}` : key));
  const rows = places.map((at) => [run, at, ...columns.map((column) => column.get(at))]);
  return [["run", index, ...titles], ...rows].map((row) => `${row.map(cell).join()}\n`).join("");
}
