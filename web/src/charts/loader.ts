import { reason, source } from "../data/source";
import type { Curve, Window } from "../data/types";
import { inTurn } from "./turns";

const BATCH = 16;
const SHOW_EVERY = 700;
const LONGEST_NAMES = 1200; // proxies limit the length of an address

export interface Wanted {
  key: string;
  run: string;
  stamp: string;
}

interface Held {
  curve: Curve;
  stamp: string;
  window: Window;
  /** How many points there were when the curve was last fetched whole. */
  whole: number;
}

const idOf = (key: string, run: string) => JSON.stringify([key, run]);

function continued(old: Curve, tail: Curve): Curve {
  const joined = (part: "x" | "step" | "value" | "smooth") => old[part].concat(tail[part]);
  const [x, step, value] = [joined("x"), joined("step"), joined("value")];
  const edge = (part: "low" | "high") => old[part]?.concat(tail[part] ?? tail.value) ?? value;
  return {
    ...tail,
    x,
    step,
    value,
    smooth: joined("smooth"),
    low: edge("low"),
    high: edge("high"),
  };
}

type Batch = [Wanted, ...Wanted[]];

/** Each is of one key, and fits into one request. */
function batches(wanted: Wanted[]): Batch[] {
  const found: Batch[] = [];
  let length = 0;
  for (const each of wanted) {
    const [last, own] = [found.at(-1), encodeURIComponent(each.run).length];
    const fits = last?.[0].key === each.key && last.length < BATCH && length + own < LONGEST_NAMES;
    if (fits) last.push(each);
    else found.push([each]);
    length = own + (fits ? length : 0);
  }
  return found;
}

/** Keeps one chart's curves up with what it wants. Of a run that grew, it fetches only the tail. */
export class Loader {
  error = "";
  private held = new Map<string, Held>();
  private wanted: Wanted[] = [];
  private flight: AbortController | null = null;
  private window: Window | null = null;

  constructor(private changed: () => void) {}

  /** `window` must be the same object for as long as it is unchanged. */
  want(wanted: Wanted[], window: Window): void {
    if (window !== this.window) this.stop();
    [this.wanted, this.window] = [wanted, window];
    if (!this.flight) void this.load(window);
  }

  stop(): void {
    this.flight?.abort();
    this.flight = null;
  }

  /** A curve of another zoom will do until the right one comes, but not one of another axis. */
  curve(key: string, run: string, window: Window): Curve | undefined {
    const held = this.held.get(idOf(key, run));
    return held?.window.x === window.x && held.window.log === window.log ? held.curve : undefined;
  }

  has(wanted: Wanted[], window: Window): boolean {
    return wanted.every(({ key, run }) => this.held.get(idOf(key, run))?.window === window);
  }

  private stale(window: Window): Wanted[] {
    return this.wanted.filter(({ key, run, stamp }) => {
      const held = this.held.get(idOf(key, run));
      return held?.window !== window || held.stamp !== stamp;
    });
  }

  /** Tails pile up and automatic smoothing drifts, so a curve is now and then fetched whole. */
  private cursor({ key, run }: Wanted, window: Window): string {
    const held = this.held.get(idOf(key, run));
    if (held?.window !== window) return "";
    const { total, x, cursor } = held.curve;
    return total < 1.25 * held.whole + 100 && x.length < 4 * window.buckets ? cursor : "";
  }

  private async fetch(batch: Batch, window: Window, signal: AbortSignal): Promise<void> {
    const asked = batch.map((each) => ({ name: each.run, cursor: this.cursor(each, window) }));
    const curves = await source.curves(batch[0].key, asked, window, signal);
    signal.throwIfAborted();
    batch.forEach(({ key, run, stamp }, n) => {
      const [old, sent] = [this.held.get(idOf(key, run)), curves[n]];
      if (!sent) throw new Error("the answer is incomplete");
      const curve = old && sent.tail ? continued(old.curve, sent) : sent;
      const whole = old && sent.tail ? old.whole : sent.total;
      this.held.set(idOf(key, run), { curve, stamp, window, whole });
    });
  }

  /** Fetches what is stale now. Painting is not free, so what has arrived is shown only at times. */
  private async pass(window: Window, signal: AbortSignal): Promise<void> {
    let shown = performance.now();
    for (const batch of batches(this.stale(window))) {
      signal.throwIfAborted();
      if (performance.now() > shown + SHOW_EVERY) {
        this.changed();
        shown = performance.now();
      }
      await this.fetch(batch, window, signal);
    }
    this.error = "";
    this.changed();
  }

  private async load(window: Window): Promise<void> {
    const flight = new AbortController();
    this.flight = flight;
    try {
      while (this.stale(window).length) await inTurn(() => this.pass(window, flight.signal));
    } catch (error) {
      if (flight.signal.aborted) return;
      this.error = reason(error);
      this.changed();
    }
    if (this.flight === flight) this.flight = null;
  }
}
