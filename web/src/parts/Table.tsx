import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { whole } from "./format";

const AT_ONCE = 200;

interface Props {
  head?: ComponentChildren[];
  rows: ComponentChildren[][];
  /** The first cell of each row is data, and not its name. */
  plain?: boolean;
}

/** A table of facts, which shows a long list a part at a time. */
export function Table({ head, rows, plain }: Props) {
  const [most, setMost] = useState(AT_ONCE);
  return (
    <div class="facts">
      <table class={plain ? "plain" : "named"}>
        {head && (
          <thead>
            <tr>
              {[...head.entries()].map(([n, title]) => (
                <th key={n}>{title}</th>
              ))}
            </tr>
          </thead>
        )}
        <tbody>
          {[...rows.slice(0, most).entries()].map(([place, row]) => (
            <tr key={place}>
              {[...row.entries()].map(([n, cell]) => (
                <td key={n}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > most && (
        <button type="button" onClick={() => setMost(most * 5)}>
          Show more of the {whole(rows.length)} rows
        </button>
      )}
    </div>
  );
}
