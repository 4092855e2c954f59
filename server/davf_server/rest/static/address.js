// The page's address holds what the user chose, so a link or the Back button shows the same again.

export const address = () => new URLSearchParams(location.hash.replace(/^#\/?\??/, ""));

export const link = (query) => `#/?${new URLSearchParams(query)}`;

/** Changes some parameters. An array repeats its parameter, and null removes it. */
export function remember(changes) {
  const query = address();
  for (const [name, values] of Object.entries(changes)) {
    query.delete(name);
    for (const value of [values ?? []].flat()) query.append(name, value);
  }
  history.replaceState(null, "", link(query));
}
