/** A promise with its `resolve` and `reject`. It may be rejected although nobody waits for it. */
export function deferred() {
  let settlers;
  const promise = new Promise((resolve, reject) => (settlers = { resolve, reject }));
  promise.catch(() => {});
  return { promise, ...settlers };
}
