// A curve is a `Curve` of view.py. The address names the chosen one, so that Back, Forward and a reload all show it.
function showWindows(curves) {
  const chart = document.getElementById("window");
  const choice = document.getElementById("session");
  const readout = document.getElementById("turn");
  const [LEFT, RIGHT, TOP, BOTTOM] = [58, 10, 18, 24];
  const rows = [...(document.querySelector("#sessions tbody")?.rows ?? [])];
  const address = (at) => `#session=${encodeURIComponent(curves[at].key)}`;
  let chosen = 0;

  function add(tag, attributes, text = "") {
    const shape = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
    return chart.appendChild(shape);
  }

  // The round step that divides a range into at most `count` parts.
  function step(range, count) {
    const power = 10 ** Math.floor(Math.log10(Math.max(range / count, 1)));
    return [1, 2, 5, 10].map((factor) => factor * power).find((size) => range / size <= count);
  }

  function draw() {
    const { remark, totals, ceiling, compactions, breaks, overflows, ...curve } = curves[chosen];
    const bases = totals.map((total, turn) => Math.min(curve.bases[turn] ?? curve.bases[0], total));
    const [right, bottom] = [chart.clientWidth - RIGHT, chart.clientHeight - BOTTOM];
    const peak = totals.reduce((most, total) => Math.max(most, total), 1);
    // A distant ceiling would flatten the curve, so it is named but not drawn.
    const near = ceiling && ceiling <= 5 * peak;
    const top = near ? Math.max(ceiling, peak) : 1.2 * peak;
    const width = (right - LEFT) / totals.length;
    const x = (turn) => LEFT + (turn + 0.5) * width;
    const y = (tokens) => bottom - (tokens / top) * (bottom - TOP);
    const line = (values) => [`${LEFT},${y(values[0])}`, ...values.map((v, i) => `${x(i)},${y(v)}`), `${right},${y(values.at(-1))}`].join(" ");
    const area = (values) => `${LEFT},${bottom} ${line(values)} ${right},${bottom}`;

    chart.replaceChildren();
    document.getElementById("remark").textContent = remark;
    for (let tokens = 0; tokens <= top; tokens += step(top, 5)) {
      add("line", { class: "grid", x1: LEFT, x2: right, y1: y(tokens), y2: y(tokens) });
      add("text", { x: LEFT - 8, y: y(tokens) + 4, "text-anchor": "end" }, tokens.toLocaleString("en-US", { notation: "compact" }));
    }
    const every = step(totals.length, Math.max(2, Math.floor(right / 70)));
    for (let turn = every; turn <= totals.length; turn += every) {
      add("text", { x: x(turn - 1), y: bottom + 17, "text-anchor": "middle" }, turn);
    }
    add("polygon", { class: "area conversation", points: area(totals) });
    add("polygon", { class: "area base", points: area(bases) });
    add("polyline", { class: "total", points: line(totals) });
    if (near) add("line", { class: "ceiling", x1: LEFT, x2: right, y1: y(ceiling), y2: y(ceiling) });
    if (ceiling) {
      const label = `ceiling ${number(ceiling)}${near ? "" : " ↑"}`;
      add("text", { class: "limit", x: right, y: (near ? y(ceiling) : TOP) - 5, "text-anchor": "end" }, label);
    }
    for (const turn of compactions) add("line", { class: "compaction", x1: x(turn), x2: x(turn), y1: TOP, y2: bottom });
    for (const turn of breaks) add("circle", { class: "break", cx: x(turn), cy: y(totals[turn]), r: 4 });
    for (const turn of overflows) add("text", { class: "overflow", x: x(turn), y: y(totals[turn]) + 6, "text-anchor": "middle" }, "✕");

    const cursor = add("circle", { class: "cursor", r: 4 });
    let shown = 0;
    function point(turn) {
      shown = Math.min(Math.max(turn, 0), totals.length - 1);
      cursor.setAttribute("cx", x(shown));
      cursor.setAttribute("cy", y(totals[shown]));
      readout.textContent = [
        `Turn ${number(shown + 1)}: ${number(totals[shown])} tokens`,
        `${number(bases[shown])} of them base${curve.base_basis && ` (${curve.base_basis})`}`,
        compactions.includes(shown) && "after a compaction",
        breaks.includes(shown) && "the cached prefix broke",
        overflows.includes(shown) && "it did not fit",
      ].filter(Boolean).join(", ");
    }
    chart.onpointerdown = chart.onpointermove = (event) => point(Math.floor((event.clientX - chart.getBoundingClientRect().x - LEFT) / width));
    chart.onkeydown = (event) => {
      const turn = { ArrowLeft: shown - 1, ArrowRight: shown + 1, Home: 0, End: totals.length }[event.key];
      if (turn === undefined) return;
      event.preventDefault();
      point(turn);
    };
    point(totals.length);
  }

  function showContents({ segments, contents }) {
    const whole = segments.reduce((sum, segment) => sum + segment.tokens, 0);
    const parts = segments.map((segment) => {
      const part = element("span");
      part.className = segment.category;
      part.style.width = `${(100 * segment.tokens) / whole}%`;
      return part;
    });
    document.getElementById("held").replaceChildren(...parts);
    document.getElementById("kinds").replaceChildren(...segments.map(legendEntry));
    const table = document.getElementById("contents");
    const cell = (text, at) => {
      const [made, header] = [element("td", text), table.tHead.rows[0].cells[at]];
      [made.className, made.dataset.label] = [header.className, header.textContent];
      return made;
    };
    table.tBodies[0].replaceChildren(...contents.map((row) => element("tr", ...row.map(cell))));
    table.parentElement.hidden = !contents.length;
  }

  function follow() {
    rows[chosen]?.removeAttribute("aria-current");
    chosen = choice.selectedIndex = Math.max(curves.findIndex((_, at) => address(at) === location.hash), 0);
    rows[chosen]?.setAttribute("aria-current", "true");
    showContents(curves[chosen]);
    draw();
  }

  function open(at) {
    location.hash = address(at);
    follow();
  }

  choice.append(...curves.map((curve) => element("option", curve.label)));
  choice.onchange = () => open(choice.selectedIndex);
  rows.forEach((row, at) => {
    row.tabIndex = 0;
    row.onclick = () => {
      open(at);
      document.getElementById("chosen").scrollIntoView({ block: "nearest" });
    };
    row.onkeydown = (event) => event.key === "Enter" && row.click();
  });
  addEventListener("hashchange", follow);
  addEventListener("pageshow", follow);
  follow();
  whenResized(chart, draw);
}
