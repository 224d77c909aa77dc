// Sphinx looks for pages with every word of a query, and a pasted error has words that no page has.
// ERRORS, which website.py puts before this, has each entry's anchor, heading and patterns.
addEventListener("DOMContentLoaded", () => {
  const results = document.getElementById("search-results");
  const query = (new URLSearchParams(location.search).get("q") || "").replace(/\s+/g, " ");
  if (!results) return;
  for (const { anchor, heading, patterns } of ERRORS) {
    if (!patterns.some((pattern) => new RegExp(pattern, "i").test(query))) continue;
    const found = document.createElement("p");
    const link = Object.assign(document.createElement("a"), { href: `docs/errors.html#${anchor}` });
    link.textContent = heading;
    found.className = "known-error";
    found.append("This error has an entry: ", link);
    results.before(found);
  }
});
