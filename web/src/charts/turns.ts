let queue: Promise<unknown> = Promise.resolve();

/** Charts load one after another, in the order of the page, so the first is not held up by the rest. */
export function inTurn(job: () => Promise<void>): Promise<void> {
  const done = queue.then(job);
  queue = done.catch(() => {});
  return done;
}

/** Resolves once the charts that are loading now have their data. */
export const chartsLoaded = () => queue;
