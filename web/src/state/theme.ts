import { Store } from "./store";

const KEY = "steplog-theme";
const system = matchMedia("(prefers-color-scheme: dark)");

// Storage is refused in a sandboxed frame, which is how Jupyter shows a report.
function remembered(): string | null {
  try {
    return localStorage.getItem(KEY);
  } catch {
    return null;
  }
}

const preferred = () => remembered() ?? (system.matches ? "dark" : "light");

export const theme = new Store("");

function show(name: string): void {
  document.documentElement.dataset.theme = name;
  theme.set(name);
}

export function toggleTheme(): void {
  show(theme.value === "dark" ? "light" : "dark");
  try {
    localStorage.setItem(KEY, theme.value);
  } catch {
    // It then holds for this page only.
  }
}

/** A variable of the style sheet, for drawing on a canvas. */
export const themed = (name: string) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

system.addEventListener("change", () => show(preferred()));
show(preferred());
