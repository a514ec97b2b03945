// The class search. Without scripts, the page lists every class.
"use strict";
// Laying out thousands of classes while the page loads, only to hide them, would take seconds.
document.documentElement.classList.add("loading");
document.addEventListener("DOMContentLoaded", () => {
  const [controls, query, order, list, count, more] = [
    "controls", "query", "order", "class-list", "count", "more",
  ].map((id) => document.getElementById(id));

  // Letter case, accents and the marks between words make no difference to a search.
  const plain = (text) =>
    text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[_\s]+/g, " ").toLowerCase();
  const classes = [...list.children].map((element) => {
    const label = element.querySelector("bdi").textContent;
    return { element, label, key: plain(label), ...element.dataset };
  });
  const collator = new Intl.Collator("en", { numeric: true });
  const orders = {
    name: (a, b) => collator.compare(a.label, b.label),
    weak: (a, b) => a.weak - b.weak,
    rows: (a, b) => b.rows - a.rows,
  };
  const firstLimit = classes.length <= 30 ? 30 : 12;
  let limit = firstLimit;

  function show(wanted) {
    const phrase = plain(query.value).trim();
    const words = phrase.split(" ");
    const closeness = (each) => 2 * (each === wanted) + (each.key === phrase);
    const found = classes
      .filter((each) => words.every((word) => each.key.includes(word)))
      .sort((a, b) => closeness(b) - closeness(a) || orders[order.value](a, b));
    const shown = found.slice(0, limit);
    for (const each of classes) each.element.hidden = true;
    for (const each of shown) each.element.hidden = false;
    list.prepend(...shown.map((each) => each.element));
    for (const each of phrase ? shown : []) {
      if (found.length <= 3 || closeness(each)) each.element.open = true;
    }
    const [some, all] = [shown.length, found.length].map((n) => n.toLocaleString("en"));
    const what = `${phrase ? "matching " : ""}${found.length === 1 ? "class" : "classes"}`;
    count.textContent = `${shown.length < found.length ? `${some} of ` : ""}${all} ${what}`;
    more.hidden = shown.length === found.length;
  }

  function reveal(fragment) {
    const wanted = classes.find((each) => `#${each.element.id}` === fragment);
    if (!wanted) return false;
    query.value = wanted.label;
    show(wanted);
    controls.scrollIntoView();
    wanted.element.querySelector("summary").focus({ preventScroll: true });
    return true;
  }

  for (const control of [query, order]) {
    control.addEventListener("input", () => {
      limit = firstLimit;
      show();
    });
  }
  more.addEventListener("click", () => {
    limit = Math.max(100, 4 * limit);
    show();
  });
  document.addEventListener("click", (event) => {
    if (reveal(event.target.closest("a")?.hash)) event.preventDefault();
  });
  controls.hidden = false;
  show();
  document.documentElement.classList.remove("loading");
  reveal(location.hash);
});
