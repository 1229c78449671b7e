// A search hit opens at its first marked match, unless its link names a place already.
addEventListener("load", () => {
  if (DOCUMENTATION_OPTIONS.pagename === "search") return;
  // The theme loads the search on every page, and Sphinx then leaves the marking out.
  SphinxHighlight.highlightSearchWords();
  setTimeout(() => {
    const marks = document.querySelectorAll("article .highlighted");
    const shown = [...marks].find((mark) => !mark.closest("details:not([open])"));
    if (shown && !location.hash) shown.scrollIntoView({ block: "center", behavior: "instant" });
  }, 50); // it marks after a delay of its own
});
