// A home and the sales behind its value: as lines on the map, and as a table.
(() => {
  "use strict";
  const { element, figure, percent } = geoknn;
  const INK = "#1c1c1a";
  const BADGE_PX = 21;

  function mark(at, zIndexOffset, ...content) {
    const html = element("div", "", ...content);
    const icon = L.divIcon({ html, className: "gk-mark", iconSize: [0, 0] });
    return L.marker(at, { icon, zIndexOffset, interactive: false, keyboard: false });
  }

  /** Move each number off its sale, on a stem, as far as it takes to clear the home and the rest. */
  function declutter(map, home, badges) {
    const centre = map.project(home);
    const taken = [centre];
    for (const marker of badges) {
      const sale = map.project(marker.getLatLng());
      const outward = Math.atan2(sale.y - centre.y, sale.x - centre.x);
      const options = [0, 18, 28, 40].flatMap((length) =>
        [0, 1, -1, 2, -2, 3, -3, 4].map((turn) => {
          const angle = outward + (turn * Math.PI) / 4;
          return {
            length,
            angle,
            at: sale.add([length * Math.cos(angle), length * Math.sin(angle)]),
          };
        }),
      );
      const isClear = ({ at }) => taken.every((other) => other.distanceTo(at) >= BADGE_PX);
      const { length, angle, at } = options.find(isClear) ?? options[0];
      taken.push(at);
      marker.getElement().style.setProperty("--length", `${length}px`);
      marker.getElement().style.setProperty("--angle", `${angle}rad`);
    }
  }

  /**
   * Draw lines from `home` to `sales`, which are `{at, weight}`, heaviest first; the first
   * `numbered` get a number. Returns the layer that holds it all, and the lines.
   */
  geoknn.drawComparables = (map, home, sales, numbered) => {
    const lines = sales.map(({ at, weight }, i) => {
      const pen = { opacity: i < numbered ? 0.75 : 0.3, weight: 0.6 + 14 * Math.min(weight, 0.3) };
      return L.polyline([home, at], {
        ...pen,
        color: INK,
        className: "gk-line",
        interactive: false,
      });
    });
    const dots = sales.map(({ at }) => mark(at, 0, element("span", "gk-lesser")));
    const badges = sales
      .slice(0, numbered)
      .map(({ at }, i) =>
        mark(at, 2000 - 100 * i, element("i", "gk-stem"), element("span", "gk-number", `${i + 1}`)),
      );
    const subject = mark(home, 3000, element("span", "gk-subject"));
    const layer = L.layerGroup([...lines, ...dots, ...badges, subject]).addTo(map);
    const tidy = () => declutter(map, home, badges);
    map.on("zoomend", tidy);
    layer.on("remove", () => map.off("zoomend", tidy));
    tidy();
    return { layer, lines };
  };

  /** Two rows for each sale: which it is, then how its price becomes the adjusted price. */
  geoknn.comparablesTable = (sales, unit, onPoint) => {
    const row = (tag, ...texts) =>
      element("tr", "", ...texts.map((text) => element(tag, "", text)));
    const head = row("th", "Sold for", "Time", "Attributes", "Local", "Adjusted", "Weight");
    const bodies = sales.map((sale, i) => {
      const facts = [sale.date, `${geoknn.distance(sale.distance)} away`]
        .filter(Boolean)
        .join(" · ");
      const name = element(
        "td",
        "",
        element("span", "gk-number", `${i + 1}`),
        element("b", "", sale.name),
        element("span", "gk-quiet", facts),
      );
      name.colSpan = 6;
      const figures = row(
        "td",
        figure(sale.price, unit),
        ...sale.factors.map((factor) => percent(factor - 1, true)),
        figure(sale.adjusted, unit),
        sale.weight < 0.0005 ? "<0.1%" : percent(sale.weight),
      );
      const body = element("tbody", "", element("tr", "gk-sale", name), figures);
      body.addEventListener("mouseenter", () => onPoint(i, true));
      body.addEventListener("mouseleave", () => onPoint(i, false));
      return body;
    });
    return element("table", "gk-comparables", element("thead", "", head), ...bodies);
  };
})();
