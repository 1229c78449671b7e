// A search hit opens at its first marked match, unless its link names a place already.
addEventListener("load", () => {
  const marks = document.querySelectorAll("article .highlighted");
  const shown = [...marks].find((mark) => !mark.closest("details:not([open])"));
  if (shown && !location.hash) shown.scrollIntoView({ block: "center", behavior: "instant" });
});
