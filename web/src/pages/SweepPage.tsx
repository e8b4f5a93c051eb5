import { source } from "../data/source";
import type { Sweep } from "../data/types";
import { Card, Empty, Pending, RunLink, Select, State } from "../parts/controls";
import { counted, number, whole } from "../parts/format";
import { useAnswer } from "../parts/hooks";
import { Table } from "../parts/Table";
import { stampOf } from "../state/selection";
import { change } from "../state/view";
import { Effects } from "../sweep/Effects";
import { factorsOf, settingText } from "../sweep/factors";
import { Heatmap } from "../sweep/Heatmap";
import { Parallel } from "../sweep/Parallel";
import { chartsOf, type PageProps } from "./page";

const MOST_METRICS = 300;
const MOST_LEVELS = 12;

function Results({ sweep }: { sweep: Sweep }) {
  const { best, groups, unfinished } = sweep;
  const factors = factorsOf(sweep);
  const isGrid = factors.length <= 2 && factors.every(({ levels }) => levels.length <= MOST_LEVELS);
  const seeds = sweep.seed_keys.length ? `, mean over ${sweep.seed_keys.join(" and ")}` : "";
  return (
    <>
      {best && (
        <p class="verdict">
          Best of {counted(sweep.runs, "finished run")}: <RunLink name={best.run} /> with{" "}
          <strong>{number(best.value)}</strong>
          <span class="muted"> {settingText(best.config)}</span>
        </p>
      )}
      {factors.length ? (
        <div class="columns">
          <Card
            title={`${sweep.of === "best" ? "Best" : "Last"} ${sweep.key}`}
            aside={`by config${seeds}`}
          >
            {isGrid ? (
              <Heatmap sweep={sweep} factors={factors} />
            ) : (
              <Parallel sweep={sweep} factors={factors} />
            )}
          </Card>
          <Card
            title="What each key does"
            aside={sweep.noise === null ? "" : `repeats differ by about ${number(sweep.noise, 2)}`}
          >
            <Effects sweep={sweep} />
          </Card>
        </div>
      ) : (
        <Empty title="There is no sweep here">No config key varies among the finished runs.</Empty>
      )}
      {factors.length > 0 && (
        <Card title="Configs" aside="best first">
          <Table
            head={["config", "mean", "deviation", "runs"]}
            rows={groups.map(({ config, mean, std, runs, nonfinite }) => [
              settingText(config),
              `${number(mean)}${nonfinite ? ` (${nonfinite} not finite)` : ""}`,
              number(std, 2),
              runs.map((name, n) => [n ? ", " : "", <RunLink key={name} name={name} />]),
            ])}
          />
        </Card>
      )}
      {unfinished.length > 0 && (
        <Card title="Left out" aside={`not finished, or with no ${sweep.key}`}>
          <Table
            head={["run", "state", "step", sweep.key]}
            rows={unfinished.map(({ run, state, step, value }) => [
              <RunLink key="run" name={run} />,
              <State key="state" state={state} />,
              step === null ? "" : whole(step),
              number(value),
            ])}
          />
        </Card>
      )}
    </>
  );
}

/** The runs that the filter lists, as `steplog sweep` has them. */
export function SweepPage({ overview, selection: { listed, where }, view }: PageProps) {
  const main = overview.columns.metrics;
  const specs = chartsOf(overview, listed);
  const others = source.report ? [] : specs.slice(0, MOST_METRICS).flatMap((spec) => spec.keys);
  const keys = [...new Set([...main.map((metric) => metric.key), ...others])];
  const key = view.metric || keys[0] || "";
  const known = main.find((m) => m.key === key) ?? specs.find((spec) => spec.keys.includes(key));
  const goal = view.goal || known?.goal || "min";
  const question = { key, goal, best: view.best, where };
  const { answer, error } = useAnswer(
    async (signal) => (key ? source.sweep(question, signal) : undefined),
    [question],
    stampOf(listed),
  );
  if (!key) return <Empty title="These runs have logged no numbers yet" />;
  return (
    <>
      <div class="toolbar">
        <Select
          label="Metric"
          value={key}
          options={keys.map((each) => [each, each])}
          set={(metric) => change({ metric, goal: "" })}
        />
        <Select
          label="Value"
          value={view.best ? "best" : "last"}
          options={[
            ["last", "last"],
            ["best", "best"],
          ]}
          set={(part) => change({ best: part === "best" })}
        />
        <Select
          label="Goal"
          value={goal}
          options={[
            ["min", "lowest"],
            ["max", "highest"],
          ]}
          set={(chosen) => change({ goal: chosen })}
        />
        {source.report && where && <span class="muted">A report's sweep is of all its runs.</span>}
      </div>
      <div class="page">{answer ? <Results sweep={answer} /> : <Pending error={error} />}</div>
    </>
  );
}
