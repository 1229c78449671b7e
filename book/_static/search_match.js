// A search hit opens at its first marked match, unless its link names a place already.
addEventListener("load", () => {
  if (DOCUMENTATION_OPTIONS.pagename === "search") return;
  // The theme loads the search on every page, and Sphinx then leaves the marking out.
  SphinxHighlight.highlightSearchWords();
  setTimeout(() => {
    for (const fold of document.querySelectorAll("article details:has(.highlighted)")) {
      fold.open = true;
    }
    const first = document.querySelector("article .highlighted");
    if (first && !location.hash) first.scrollIntoView({ block: "center", behavior: "instant" });
  }, 50); // it marks after a delay of its own
});
