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

const escaped = (text: string) => text.replace(/[.+*?^${}()|[\]\\]/g, "\\$&");

/** As in `[a-f]` or `[!0]`. A range that runs backwards holds nothing. */
function characterSet(inner: string): string {
  const isNegated = inner.startsWith("!");
  const one = (letter: string) => (letter === "-" ? "\\-" : escaped(letter));
  const set = inner.slice(Number(isNegated)).replace(/(.)-(.)|./gs, (letter, low, high) => {
    if (!low) return one(letter);
    return low > high ? "" : `${one(low)}-${one(high)}`;
  });
  return `[${isNegated ? "^" : ""}${set}]`;
}

/** Whether the whole text matches a pattern with `*` and `?`, and with `sets` also `[a-f]`. */
export function matchesGlob(text: string, pattern: string, sets = false): boolean {
  const parts = sets ? /\*+|\[(!.[^\]]*|[^!][^\]]*)\]|./gs : /\*+|()./gs;
  const source = pattern.replace(parts, (part, inner) => {
    if (inner) return characterSet(inner);
    return part.startsWith("*") ? ".*" : part === "?" ? "." : escaped(part);
  });
  return new RegExp(`^${source}$`, "s").test(text);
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
