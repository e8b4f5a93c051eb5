import { useEffect, useRef } from "preact/hooks";
import { source } from "../data/source";
import type { Run } from "../data/types";
import { RunLink, Swatch } from "../parts/controls";
import { whole } from "../parts/format";
import { useAnswer, useLast, useVisible } from "../parts/hooks";
import { countUpTo } from "../parts/search";
import { colourOf } from "../state/colours";
import { stampOf } from "../state/selection";
import { Histograms } from "./Histograms";
import { Item } from "./Item";

interface TileProps {
  run: Run;
  name: string;
  type: string;
  steps: number[] | undefined;
  step: number;
  colour: string;
}

/** A run's object at the step, or its last one before that. */
function Tile({ run, name, type, steps, step, colour }: TileProps) {
  const ref = useRef<HTMLElement>(null);
  const isVisible = useVisible(ref);
  const at = steps?.[countUpTo(steps, step) - 1];
  const asked = useAnswer(
    async (signal) =>
      isVisible && at !== undefined
        ? { at, media: await source.object(run.name, name, at, signal) }
        : undefined,
    [run.name, name, at, isVisible],
    stampOf([run]),
  );
  const held = useLast(asked.answer);
  const shown = at === undefined ? undefined : held;
  const none = steps?.length ? "Nothing yet at this step" : "Not in this report";
  return (
    <figure ref={ref} aria-label={run.name}>
      <figcaption>
        <Swatch colour={colour} />
        <RunLink name={run.name} />
        <span class="muted">{shown && `step ${whole(shown.at)}`}</span>
      </figcaption>
      {asked.error ? (
        <p class="note bad">{asked.error}</p>
      ) : shown?.media.type === "histogram" && type === "histogram" ? (
        <Histograms run={run} name={name} at={shown.at} current={shown.media} colour={colour} />
      ) : shown ? (
        <Item media={shown.media} label={`${name} of ${run.name}`} />
      ) : (
        <p class="note">{steps && at === undefined ? none : ""}</p>
      )}
    </figure>
  );
}

interface Props {
  name: string;
  type: string;
  runs: Run[];
  step: number;
  grouped: boolean;
  onSteps(key: string, steps: number[]): void;
}

/** One series of objects. Nothing of it is fetched until it is scrolled into view. */
export function Section({ name, type, runs, step, grouped, onSteps }: Props) {
  const ref = useRef<HTMLElement>(null);
  const isVisible = useVisible(ref);
  const asked = useAnswer(
    async (signal) => {
      if (!isVisible) return undefined;
      const one = async (run: Run) =>
        [run.name, await source.steps(run.name, name, signal)] as const;
      return new Map(await Promise.all(runs.map(one)));
    },
    [name, isVisible, runs.map((run) => run.name)],
    stampOf(runs),
  );
  const steps = useLast(asked.answer);
  useEffect(() => {
    onSteps(name, isVisible && steps ? [...steps.values()].flat() : []);
    return () => onSteps(name, []);
  }, [name, steps, isVisible, onSteps]);
  return (
    <section class={`card ${type}`} ref={ref} aria-label={name} style={{ "--runs": runs.length }}>
      <header>
        <h2>{name}</h2>
        <span class="bad">{asked.error}</span>
      </header>
      <div class="tiles">
        {runs.map((run) => (
          <Tile
            key={run.name}
            {...{ run, name, type, step }}
            steps={steps?.get(run.name)}
            colour={colourOf(run, grouped)}
          />
        ))}
      </div>
    </section>
  );
}
