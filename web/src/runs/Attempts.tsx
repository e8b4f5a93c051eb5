import type { Attempt, Details, Json } from "../data/types";
import { Card, State } from "../parts/controls";
import { duration, moment, plain, whole } from "../parts/format";
import { Table } from "../parts/Table";

const PROVENANCE = [
  ...["command", "cwd", "git", "host", "job_id", "devices", "cpus", "world_size"],
  ...["python", "platform", "packages", "run_id"],
];

export function Attempts({ details: { attempts, ledger } }: { details: Details }) {
  const times = [
    [ledger?.active_seconds, "active"],
    [ledger?.between_seconds, "between attempts"],
    [ledger?.lost_seconds, "on steps that were done again"],
  ] as const;
  const aside = times.flatMap(([seconds, what]) => (seconds ? `${duration(seconds)} ${what}` : []));
  const rows = attempts.map(({ first_step: first, last_step: last, ...attempt }) => [
    attempt.number,
    <State key="state" state={attempt.state} />,
    attempt.host,
    moment(new Date(attempt.start)),
    duration(attempt.seconds),
    first === null || last === null ? "–" : `${whole(first)} to ${whole(last)}`,
    attempt.steps_redone ? whole(attempt.steps_redone) : "",
    Object.entries(attempt.config_changes)
      .map(([key, [old, now]]) => `${key}: ${plain(old)} → ${plain(now)}`)
      .join("\n"),
  ]);
  const head = ["", "state", "host", "started", "active", "steps", "redone", "config changes"];
  return (
    <Card title="Attempts" aside={aside.join(" · ")}>
      <Table head={head} rows={rows} plain />
    </Card>
  );
}

function described(name: string, value: Json): string {
  if (Array.isArray(value)) {
    const quoted = (word: string) =>
      /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
    return name === "command"
      ? value.map(plain).map(quoted).join(" ")
      : value.map(plain).join(", ");
  }
  if (value === null || typeof value !== "object") return value === null ? "" : plain(value);
  const given = Object.entries(value).filter(([, part]) => part !== null);
  return given.map(([key, part]) => `${key} ${plain(part)}`).join(", ");
}

export function Provenance({ attempt: { provenance, number } }: { attempt: Attempt }) {
  const rows = PROVENANCE.map((name) => [
    name.replace("_", " "),
    described(name, provenance[name] ?? null),
  ]);
  return (
    <Card title="Provenance" aside={number > 1 ? `attempt ${number}` : ""}>
      <Table rows={rows.filter(([, text]) => text)} />
    </Card>
  );
}
