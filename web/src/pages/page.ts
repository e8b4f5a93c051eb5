import type { Run } from "../data/types";
import type { Overview } from "../state/overview";
import type { Selection } from "../state/selection";
import type { View } from "../state/view";

/** What every tab is given. */
export interface PageProps {
  overview: Overview;
  selection: Selection;
  view: View;
}

export const hasKey = (overview: Overview) => (run: Run, key: string) =>
  overview.keysets[run.keyset]?.has(key) ?? false;

/** The charts that these runs have anything for, with only the keys that they have. */
export function chartsOf(overview: Overview, runs: Run[]) {
  const keysets = [...new Set(runs.map((run) => overview.keysets[run.keyset]))];
  return overview.layout.charts.flatMap((spec) => {
    const isHeld = spec.keys.map((key) => keysets.some((keyset) => keyset?.has(key)));
    const held = <Item>(items: Item[]) => items.filter((_, n) => isHeld[n]);
    return isHeld.includes(true)
      ? [{ ...spec, keys: held(spec.keys), splits: held(spec.splits) }]
      : [];
  });
}
