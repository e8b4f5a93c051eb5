import { Chart } from "../charts/Chart";
import { settingsOf } from "../charts/settings";
import { ResetZoom } from "../charts/Toolbar";
import { source } from "../data/source";
import type { Comparison, Differences, Run } from "../data/types";
import {
  Card,
  Empty,
  IconButton,
  Pending,
  RunLink,
  Select,
  State,
  Swatch,
} from "../parts/controls";
import { number, plain, whole } from "../parts/format";
import { useAnswer } from "../parts/hooks";
import { Icon } from "../parts/Icon";
import { Table } from "../parts/Table";
import { colourOf } from "../state/colours";
import { stampOf } from "../state/selection";
import { change } from "../state/view";
import { chartsOf, hasKey, type PageProps } from "./page";

const rowsOf = (section: Differences, prefix = "") =>
  Object.entries(section).map(([key, pair]) => [prefix + key, ...pair.map(plain)]);

function metricRows({ metrics, runs }: Comparison) {
  return metrics.map(({ key, steps, values, better }) => {
    const [a, b] = values;
    const gap = typeof a === "number" && typeof b === "number" ? b - a : null;
    const cells = values.map((value, n) => (
      <span key={runs[n]} class={better === runs[n] ? "better" : ""}>
        {number(value)} {better === runs[n] && <Icon name="check" />}
      </span>
    ));
    const at = [...new Set(steps)].map(whole).join(" and ");
    return [key, ...cells, gap ? `${gap > 0 ? "+" : ""}${number(gap, 3)}` : "", at];
  });
}

function Differing({ comparison, pair }: { comparison: Comparison; pair: Run[] }) {
  const head = pair.map((run) => (
    <span key={run.name} class="named">
      <Swatch colour={colourOf(run)} /> <RunLink name={run.name} />
    </span>
  ));
  const { git, packages, command, setting, only_in, runs, states } = comparison;
  const config = rowsOf(comparison.config);
  const around = [rowsOf(git, "git "), rowsOf(command), rowsOf(packages), rowsOf(setting)].flat();
  const state = ["state", ...states.map((each) => <State key={each} state={each} />)];
  return (
    <div class="columns">
      <div>
        <Card title="Config" aside="what differs">
          {config.length ? (
            <Table head={["", ...head]} rows={config} />
          ) : (
            <p class="note">Nothing differs.</p>
          )}
        </Card>
        <Card title="Code and setting" aside="what differs">
          {around.length ? (
            <Table head={["", ...head]} rows={around} />
          ) : (
            <p class="note">Nothing that was recorded of both differs.</p>
          )}
        </Card>
      </div>
      <Card title="Metrics" aside="at the last step that both reached">
        <Table
          head={["", ...head, "difference", "step"]}
          rows={[[...state, "", ""], ...metricRows(comparison)]}
        />
        {only_in.map(
          (keys, n) =>
            keys.length > 0 && (
              <p key={runs[n]} class="note">
                Only in {runs[n]}: {keys.slice(0, 30).join(", ")}
                {keys.length > 30 && ` and ${whole(keys.length - 30)} more`}
              </p>
            ),
        )}
      </Card>
    </div>
  );
}

/** Two runs, as `steplog diff` has them. By default they are the first two that are drawn. */
export function ComparePage({ overview, selection: { drawn }, view }: PageProps) {
  const candidates = [...drawn, ...overview.runs.values()];
  const a = overview.runs.get(view.a) ?? candidates.find((run) => run.name !== view.b);
  const b = overview.runs.get(view.b) ?? candidates.find((run) => run !== a);
  const pair = a && b && a !== b ? [a, b] : [];
  const { answer, error } = useAnswer(
    async (signal) => (a && b && a !== b ? source.compare(a.name, b.name, signal) : undefined),
    [a?.name, b?.name],
    stampOf(pair),
  );
  if (!a || !b) return <Empty title="Comparing takes two runs" />;
  const options = overview.order.map((name) => [name, name] as const);
  const settings = { ...settingsOf(view), grouped: false, focus: "", at: null };
  return (
    <>
      <div class="toolbar">
        <Select
          label="Compare"
          value={a.name}
          options={options}
          set={(name) => change({ a: name, b: b.name })}
        />
        <Select
          label="with"
          value={b.name}
          options={options}
          set={(name) => change({ a: a.name, b: name })}
        />
        <IconButton
          icon="swap"
          label="Swap them"
          onClick={() => change({ a: b.name, b: a.name })}
        />
        <span class="grow" />
        {settings.zoom && <ResetZoom />}
      </div>
      <div class="page">
        <div class="strip">
          {chartsOf(overview, pair)
            .slice(0, 3)
            .map((spec) => (
              <Chart
                key={spec.id}
                spec={spec}
                runs={pair}
                has={hasKey(overview)}
                settings={settings}
              />
            ))}
        </div>
        {a === b ? (
          <Empty title="Choose two different runs" />
        ) : answer ? (
          <Differing comparison={answer} pair={pair} />
        ) : (
          <Pending error={error} />
        )}
      </div>
    </>
  );
}
