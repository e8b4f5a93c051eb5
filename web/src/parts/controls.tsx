import type { ComponentChildren } from "preact";
import { hrefOf, navigate } from "../state/view";
import { Icon, type IconName } from "./Icon";

interface ToggleProps {
  on: boolean;
  set(on: boolean): void;
  title?: string;
  children: ComponentChildren;
}

export function Toggle({ on, set, title, children }: ToggleProps) {
  return (
    <button type="button" aria-pressed={on} title={title} onClick={() => set(!on)}>
      {children}
    </button>
  );
}

interface IconButtonProps {
  icon: IconName;
  label: string;
  on?: boolean;
  onClick(): void;
}

export function IconButton({ icon, label, on, onClick }: IconButtonProps) {
  const named = { "aria-label": label, title: label };
  return (
    <button type="button" class="quiet" aria-pressed={on} onClick={onClick} {...named}>
      <Icon name={icon} />
    </button>
  );
}

interface SelectProps {
  label: string;
  value: string;
  options: (readonly [value: string, text: string])[];
  set(value: string): void;
}

export function Select({ label, value, options, set }: SelectProps) {
  const isListed = options.some(([each]) => each === value);
  return (
    <label class="field">
      {label}
      <select aria-label={label} value={value} onChange={(e) => set(e.currentTarget.value)}>
        {!isListed && <option value={value}>{value}</option>}
        {options.map(([each, text]) => (
          <option key={each} value={each}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

interface SearchProps {
  icon: "search" | "filter";
  label: string;
  hint?: string;
  value: string;
  invalid?: boolean;
  set(value: string): void;
}

export function Search({ icon, label, hint, value, invalid, set }: SearchProps) {
  return (
    <label class={`entry ${icon}`}>
      <Icon name={icon} />
      <input
        id={icon}
        type="search"
        aria-label={label}
        aria-invalid={invalid}
        placeholder={hint ?? label}
        autocomplete="off"
        spellcheck={false}
        value={value}
        onInput={(event) => set(event.currentTarget.value)}
      />
    </label>
  );
}

export function RunLink({ name, tabIndex }: { name: string; tabIndex?: number }) {
  const open = (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate({ tab: "run", run: name });
  };
  return (
    <a href={hrefOf({ tab: "run", run: name })} title={name} tabIndex={tabIndex} onClick={open}>
      {name}
    </a>
  );
}

export const State = ({ state }: { state: string }) => (
  <span class="state" data-state={state}>
    {state}
  </span>
);

export const Swatch = ({ colour }: { colour: string }) => (
  <span class="swatch" style={{ background: colour }} />
);

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty" role="status">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

/** What stands in for an answer that has not come. */
export const Pending = ({ error }: { error?: string }) =>
  error ? <Empty title="This cannot be shown">{error}</Empty> : <div class="empty">Loading…</div>;

export function Card(props: { title: string; aside?: string; children: ComponentChildren }) {
  return (
    <section class="card" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        <span class="muted">{props.aside}</span>
      </header>
      {props.children}
    </section>
  );
}
