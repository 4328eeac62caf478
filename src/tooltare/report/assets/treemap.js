// A node is {name, tokens, category, detail, children}, with its children heaviest first.
function showTreemap(root) {
  const map = document.getElementById("treemap");
  const trail = document.getElementById("trail");
  const detail = document.getElementById("detail");
  const HINT = "Select a box to open it. Escape goes back.";
  const LABEL_HEIGHT = 26;
  const CHARACTER_WIDTH = 7;
  const MOST_LISTED = 20;
  let path = [root];

  // Squarified layout (Bruls, Huizing and van Wijk): a row grows for as long as its boxes get squarer.
  function layOut(nodes, x, y, width, height) {
    const boxes = [];
    let rest = nodes.reduce((sum, node) => sum + node.tokens, 0);
    for (let start = 0; start < nodes.length; ) {
      const side = Math.min(width, height);
      const scale = (width * height) / rest;
      const skew = (sum, last) => {
        const depth = (sum * scale) / side;
        return Math.max((nodes[start].tokens * scale) / depth ** 2, depth ** 2 / (last.tokens * scale));
      };
      let end = start + 1;
      let sum = nodes[start].tokens;
      while (end < nodes.length && skew(sum + nodes[end].tokens, nodes[end]) <= skew(sum, nodes[end - 1])) {
        sum += nodes[end++].tokens;
      }
      const depth = (sum * scale) / side;
      const upright = width >= height;
      let along = 0;
      for (const node of nodes.slice(start, end)) {
        const length = (node.tokens / sum) * side;
        boxes.push(upright ? [node, x, y + along, depth, length] : [node, x + along, y, length, depth]);
        along += length;
      }
      if (upright) [x, width] = [x + depth, width - depth];
      else [y, height] = [y + depth, height - depth];
      [start, rest] = [end, rest - sum];
    }
    return boxes;
  }

  function place(box, x, y, width, height) {
    Object.assign(box.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
    return box;
  }

  function tile([node, x, y, width, height]) {
    const share = ((100 * node.tokens) / root.tokens).toFixed(1);
    const words = `${node.name}: ${number(node.tokens)} tokens, ${share}% of the whole. ${node.detail}`.trim();
    const box = place(element("button"), x, y, width, height);
    box.className = node.children.length ? node.category : `${node.category} leaf`;
    box.setAttribute("aria-label", words);
    box.onfocus = box.onmouseenter = () => (detail.textContent = words);
    if (width > 56 && height > 24) box.append(element("span", element("b", node.name), number(node.tokens)));
    if (node.children.length) box.onclick = () => open([...path, node]);
    if (width > 110 && height > 60 && node.children.some((child) => child.tokens < node.tokens || child.children.length)) {
      box.classList.add("divided");
      for (const [child, ...at] of layOut(node.children, 3, LABEL_HEIGHT, width - 8, height - LABEL_HEIGHT - 5)) {
        const legible = at[2] > Math.min(12 + CHARACTER_WIDTH * child.name.length, 72) && at[3] > 22;
        box.append(place(element("i", legible ? child.name : ""), ...at));
      }
    }
    return box;
  }

  function crumb(node, index) {
    const step = element("button", node.name);
    step.disabled = index === path.length - 1;
    step.onclick = () => open(path.slice(0, index + 1));
    return index ? [element("span", "›"), step] : [step];
  }

  function draw() {
    const nodes = path.at(-1).children;
    map.replaceChildren(...layOut(nodes, 0, 0, map.clientWidth, map.clientHeight).map(tile));
    const cut = (label) => !label || label.scrollWidth > label.clientWidth || label.offsetHeight > label.parentElement.clientHeight + 8;
    const hidden = nodes.filter((_, at) => cut(map.children[at].querySelector("span")) || cut(map.children[at].querySelector("b")));
    document.getElementById("unlabelled").replaceChildren(...hidden.slice(0, MOST_LISTED).map(legendEntry));
    trail.replaceChildren(...path.flatMap(crumb));
    detail.textContent = HINT;
  }

  function open(next) {
    const from = next.at(-1).children.indexOf(path[next.length]);
    path = next;
    draw();
    map.children[Math.max(from, 0)].focus({ preventScroll: true });
  }

  map.onkeydown = (event) => {
    if (event.key === "Escape" && path.length > 1) open(path.slice(0, -1));
  };
  map.onmouseleave = () => (detail.textContent = HINT);
  whenResized(map, draw);
}
