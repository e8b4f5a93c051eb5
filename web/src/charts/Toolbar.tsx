import { Search, Select, Toggle } from "../parts/controls";
import { Icon } from "../parts/Icon";
import { change, UNZOOMED, type View, zoomOf, zoomTo } from "../state/view";
import { SIGNS } from "./marks";

const SMOOTHING = ["0", "auto", "0.6", "0.8", "0.9", "0.95", "0.99", "0.999"];
const AXES = [
  ["step", "step"],
  ["elapsed", "active time"],
  ["clock", "clock time"],
] as const;
const SIGN_NAMES = { resume: "resumed", alert: "alert", death: "died", clipped: "clipped" };

export const ResetZoom = () => (
  <button type="button" class="primary" onClick={() => zoomTo(null)}>
    <Icon name="close" /> Reset zoom
  </button>
);

interface Props {
  view: View;
  keys: string[];
  hasSeeds: boolean;
}

export function Toolbar({ view, keys, hasSeeds }: Props) {
  const smooth = view.group && view.smooth === "0" ? "auto" : view.smooth;
  const stops = SMOOTHING.slice(Number(view.group));
  const label = smooth === "0" ? "off" : smooth;
  return (
    <div class="toolbar">
      <Search
        icon="search"
        label="Search keys"
        value={view.search}
        set={(search) => change({ search, only: "" })}
      />
      <Select
        label="x axis"
        value={view.x}
        options={[...AXES, ...keys.map((key) => [`key:${key}`, key] as const)]}
        set={(x) => change({ x, ...UNZOOMED })}
      />
      <label class="field">
        Smoothing
        <input
          type="range"
          aria-label="Smoothing"
          aria-valuetext={label}
          max={stops.length - 1}
          value={stops.indexOf(smooth)}
          onInput={(event) => change({ smooth: stops[event.currentTarget.valueAsNumber] })}
        />
        <output>{label}</output>
      </label>
      <span class="joined">
        <Toggle on={view.logx} set={(logx) => change({ logx })}>
          Log x
        </Toggle>
        <Toggle on={view.logy} set={(logy) => change({ logy, flip: [] })}>
          Log y
        </Toggle>
      </span>
      <Toggle
        on={view.clip}
        title="Keep a diverged run or a spike from flattening the rest"
        set={(clip) => change({ clip })}
      >
        Clip outliers
      </Toggle>
      {(hasSeeds || view.group) && (
        <Toggle
          on={view.group}
          title="Draw runs that differ only in their seed as their mean and range"
          set={(group) => change({ group })}
        >
          Group seeds
        </Toggle>
      )}
      <span class="grow" />
      {zoomOf(view) || view.focus ? (
        <ResetZoom />
      ) : (
        <span class="signs muted">
          {Object.entries(SIGNS).map(([name, path]) => (
            <span key={name}>
              <svg class={name} viewBox="-6 -6 12 12" aria-hidden="true">
                <path d={path} />
              </svg>
              {SIGN_NAMES[name as keyof typeof SIGNS]}
            </span>
          ))}
        </span>
      )}
    </div>
  );
}
