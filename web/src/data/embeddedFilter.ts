/** The filters of `steplog/read/query.py` for a report. The tests hold the two together. */

import { matchesGlob } from "../parts/search";
import type { Details, Json } from "./types";

type Field = (run: Details) => Json | undefined;

const OPERATOR = ">=|<=|!=|==|!~|=|<|>|~";
const TERM = new RegExp(`^([^<>=!~]*)(${OPERATOR})(.*)$`, "s");
const SPACED = new RegExp(`("[^"]*"|'[^']*')|\\s*(${OPERATOR})\\s*`, "g");

function words(text: string): string[] {
  const joined = text.replace(SPACED, (_, quoted, operator) => quoted ?? operator);
  const found = joined.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return found.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2"));
}

function field(runs: Details[], key: string): Field {
  if (key === "name" || key === "state" || key === "step" || key === "format") {
    return (run) => run[key];
  }
  if (key === "tag" || key === "tags") return (run) => run.tags;
  const slashed = (path: string) => path.replaceAll(".", "/");
  const paths = [...new Set(runs.flatMap((run) => run.config.map(([path]) => path)))];
  const wanted = slashed(key).replace(/^config\//, "");
  let found = paths.filter((path) => [slashed(key), wanted].includes(slashed(path))).slice(0, 1);
  if (!found.length) {
    for (const name of [key, key.replace(/^metric\//, "")]) {
      const last: Field = (run) => run.metrics.find((each) => each.key === name)?.last?.[1];
      if (runs.some((run) => last(run) !== undefined)) return last;
    }
    found = paths.filter((path) => slashed(path).endsWith(`/${wanted}`));
  }
  if (!found.length) throw new Error(`no run has '${key}'`);
  if (found.length > 1) throw new Error(`'${key}' could be ${found.join(" or ")}`);
  return (run) => run.config.find(([path]) => path === found[0])?.[1];
}

function number(value: Json | undefined): number {
  if (typeof value === "number" || typeof value === "boolean") return Number(value);
  return typeof value === "string" && value
    ? Number(value.replace(/inf$/, "Infinity"))
    : Number.NaN;
}

const asText = (value: Json) => (typeof value === "string" ? value : JSON.stringify(value));

function equals(value: Json, text: string): boolean {
  if (value === null) return /^(null|none)$/i.test(text);
  if (typeof value === "boolean") return text.toLowerCase() === `${value}`;
  return typeof value === "number" ? value === number(text) : asText(value) === text;
}

function like(value: Json, pattern: string): boolean {
  const [text, wanted] = [asText(value).toLowerCase(), pattern.toLowerCase()];
  return text.includes(wanted) || matchesGlob(text, wanted);
}

function holds(value: Json | undefined, operator: string, text: string): boolean {
  const [a, b] = [number(value), number(text)];
  const order = { "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b }[operator];
  if (order !== undefined) {
    if (Number.isNaN(b)) throw new Error(`${operator} needs a number`);
    return order;
  }
  const items = value === undefined ? [] : Array.isArray(value) ? [value, ...value] : [value];
  const test = operator.endsWith("~") ? like : equals;
  const choices = [text, ...text.split(",").filter(Boolean)];
  const found = items.some((item) => choices.some((choice) => test(item, choice)));
  return found !== operator.startsWith("!");
}

/** The names of the runs that match. */
export function select(runs: Details[], where: string): string[] {
  let kept = runs;
  for (const word of words(where)) {
    const [, key = "name", operator = "~", text = word] = TERM.exec(word) ?? [];
    if (!key || /^[=<>]/.test(text)) {
      throw new Error(`'${word}' is no filter; write one like lr>=1e-3 or state=running`);
    }
    const get = field(runs, key);
    kept = kept.filter((run) => holds(get(run), operator, text));
  }
  return kept.map((run) => run.name);
}
