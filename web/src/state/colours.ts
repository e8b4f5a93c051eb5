import type { Run } from "../data/types";

// Each holds its own against both backgrounds, and neighbours differ in lightness as well as hue.
const PALETTE = [
  ...["#3b7be8", "#ee7d1c", "#17a673", "#e0457b", "#8e62e0", "#12a5c4"],
  ...["#c9a20a", "#d9412e", "#78a822", "#c455c9", "#a3714a", "#76869f"],
];
const GOLDEN_ANGLE = 137.508;

const runs = new Map<string, string>();
const groups = new Map<string, string>();

function colourIn(given: Map<string, string>, name: string): string {
  const n = given.size;
  const colour =
    given.get(name) ??
    PALETTE[n] ??
    `oklch(${[0.72, 0.56, 0.65][n % 3]} 0.14 ${Math.round((n * GOLDEN_ANGLE) % 360)})`;
  given.set(name, colour);
  return colour;
}

/** What a run's line stands for: itself, or its group of seeds. */
export const lineName = (run: Run, grouped: boolean) => (grouped && run.group) || run.name;

/** A run keeps its colour for as long as the page is open. */
export const colourOf = (run: Run, grouped = false) =>
  colourIn(grouped ? groups : runs, lineName(run, grouped));

export const byName = new Intl.Collator("en", { numeric: true }).compare;

/** Gives out colours by name, so that sorting the table or loading the page again keeps them. */
export function reserveColours(drawn: Run[], grouped: boolean): void {
  for (const run of [...drawn].sort((a, b) => byName(a.name, b.name))) colourOf(run, grouped);
}
