// Names come from servers, so they only ever enter the page as text nodes and attribute values.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function number(value) {
  return value.toLocaleString("en-US");
}

function legendEntry(node) {
  const entry = element("li", `${node.name} `, element("span", number(node.tokens)));
  entry.className = node.category;
  return entry;
}

function whenResized(target, draw) {
  let width = target.clientWidth;
  draw();
  new ResizeObserver(() => {
    if (width === target.clientWidth) return;
    width = target.clientWidth;
    draw();
  }).observe(target.parentElement);
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const numeric = header.classList.contains("number");
  const was = header.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  const key = (row) => row.cells[header.cellIndex];
  const unknown = (row) => numeric && key(row).dataset.value === undefined;
  const value = (row) => Number(key(row).dataset.value ?? 0);
  const order = numeric ? (a, b) => value(a) - value(b) : (a, b) => key(a).textContent.localeCompare(key(b).textContent);
  // A figure that is not known comes last in either direction.
  body.append(...[...body.rows].sort((a, b) => unknown(a) - unknown(b) || (descending ? order(b, a) : order(a, b))));
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
}

for (const button of document.querySelectorAll("th button")) button.onclick = () => sortBy(button.parentElement);
const { tree, curves } = JSON.parse(document.getElementById("data").textContent);
if (tree) showTreemap(tree);
if (curves.length) showWindows(curves);
