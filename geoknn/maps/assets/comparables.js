// A home and the sales behind its value: as lines on the map, and as a table.
(() => {
  "use strict";
  const { element, figure, percent } = geoknn;
  const INK = "#1c1c1a";

  function badge(at, className, text, zIndexOffset) {
    const icon = L.divIcon({
      html: element("span", className, text),
      className: "gk-mark",
      iconSize: [0, 0],
    });
    return L.marker(at, { icon, zIndexOffset, interactive: false, keyboard: false });
  }

  /** Sales are `{at, weight}`, heaviest first. The first `numbered` places get a number. */
  geoknn.drawComparables = (group, home, sales, numbered) => {
    const places = new Map();
    const lines = sales.map(({ at, weight }, i) => {
      const key = `${at.lat} ${at.lng}`;
      places.set(key, [...(places.get(key) ?? []), i]);
      const style = {
        color: INK,
        opacity: i < numbered ? 0.75 : 0.35,
        weight: 0.7 + 9 * Math.min(weight, 0.5),
      };
      return L.polyline([home, at], { ...style, className: "gk-line", interactive: false }).addTo(
        group,
      );
    });
    for (const [first, ...rest] of places.values()) {
      const { at } = sales[first];
      const text = first < numbered ? `${first + 1}${rest.length ? "+" : ""}` : "";
      const beside = at.equals(home) ? " gk-beside" : "";
      badge(
        at,
        (text ? "gk-number" : "gk-lesser") + beside,
        text,
        text ? 5000 - 100 * first : 0,
      ).addTo(group);
    }
    badge(home, "gk-subject", "", 9000).addTo(group);
    return lines;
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
