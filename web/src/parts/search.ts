/** How many of the sorted numbers are at most this one. */
export function countUpTo(sorted: readonly number[], limit: number): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if ((sorted[middle] ?? 0) <= limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The position of the sorted number that is closest to this one. */
export function nearest(sorted: readonly number[], to: number): number {
  const after = countUpTo(sorted, to);
  const [left, right] = [sorted[after - 1] ?? -Infinity, sorted[after] ?? Infinity];
  return to - left <= right - to ? Math.max(0, after - 1) : after;
}

/** The value at `x` on the line through these points, or undefined beyond its ends. */
export function interpolate(xs: readonly number[], ys: readonly number[], x: number) {
  const n = countUpTo(xs, x) - 1;
  const [x0, y0, x1, y1] = [xs[n], ys[n], xs[n + 1], ys[n + 1]];
  if (x0 === undefined || y0 === undefined || x0 === x) return y0;
  if (x1 === undefined || y1 === undefined) return undefined;
  return y0 + ((y1 - y0) * (x - x0)) / (x1 - x0);
}

/** Whether the whole text matches a pattern with `*` and `?`. */
export function matchesGlob(text: string, pattern: string): boolean {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`^${escaped.replace(/\*+/g, ".*").replaceAll("?", ".")}$`, "s").test(text);
}

/** A test for keys: all of the words must occur, and `|` separates alternatives. */
export function keySearch(search: string): (key: string) => boolean {
  const given = search.toLowerCase().split("|");
  const choices = given.map((part) => part.split(/\s+/).filter(Boolean)).filter((w) => w.length);
  const has = (key: string, word: string) =>
    /[*?]/.test(word) ? matchesGlob(key, `*${word}*`) : key.includes(word);
  return (key) =>
    !choices.length || choices.some((words) => words.every((w) => has(key.toLowerCase(), w)));
}
