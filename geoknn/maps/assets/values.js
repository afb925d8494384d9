// Homes coloured by value, with a card for the chosen one and a search box.
(() => {
  "use strict";
  const { Painting, Shapes, Surface, Dots, element, figure, tipRow } = geoknn;
  const NUMBERED = 8;
  const MOST_MATCHES = 7;
  const DAY_MS = 86400000;

  // As the reports write dates: "2 Sep 2014".
  const day = (days) =>
    Number.isNaN(days) ? "" : new Date(days * DAY_MS).toUTCString().slice(5, 16).replace(/^0/, "");

  const plain = (text) =>
    text
      .normalize("NFD")
      .replace(/\p{M}/gu, "")
      .toLowerCase()
      .replace(/[\s,.'’-]+/g, " ")
      .trim();

  function button(className, label, onClick, ...content) {
    const node = element("button", className, ...content);
    Object.assign(node, { type: "button", ariaLabel: label, onclick: onClick });
    return node;
  }

  /** The homes whose name or id holds every word: whole matches first, then whole words. */
  function finder({ names, ids }) {
    let keys;
    return (typed) => {
      keys ??= names.map((name, i) => ` ${plain(name)} | ${plain(ids[i])} `);
      const query = plain(typed);
      if (!query) return [];
      const words = query.split(" ");
      const ranks = [[], [], [], []];
      keys.forEach((key, i) => {
        if (!words.every((word) => key.includes(word))) return;
        const tests = [
          key.startsWith(` ${query} |`) || key.endsWith(`| ${query} `),
          key.startsWith(` ${query}`),
          words.every((word) => key.includes(` ${word} `)),
          true,
        ];
        ranks[tests.indexOf(true)].push(i);
      });
      return ranks.flat().slice(0, MOST_MATCHES);
    };
  }

  function connectSearch(form, homes, valueOf, choose) {
    const [input, list] = [form.querySelector("input"), form.querySelector(".gk-matches")];
    const find = finder(homes);
    const pick = (home) => {
      list.replaceChildren();
      input.blur();
      choose(home);
    };
    input.addEventListener("input", () => {
      const options = find(input.value).map((i) =>
        button(
          "",
          null,
          () => pick(i),
          element("span", "", homes.names[i]),
          element("b", "", valueOf(i)),
        ),
      );
      const none = input.value.trim() ? [element("p", "gk-quiet", "No home matches")] : [];
      list.replaceChildren(...(options.length ? options : none));
    });
    form.addEventListener("keydown", (event) => {
      const stops = [input, ...list.querySelectorAll("button")];
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (step) stops[stops.indexOf(document.activeElement) + step]?.focus();
      if (event.key === "Enter" && event.target === input) stops[1]?.click();
    });
  }

  function comparablesOf({ comparables, sales }, saleDots, home, at) {
    const found = [];
    for (let i = comparables?.ends[home - 1] ?? 0; i < comparables?.ends[home]; i++) {
      const sale = comparables.sale[i];
      const factors = comparables.logFactors.map((logs) => Math.exp(logs[i]));
      found.push({
        at: saleDots.latLng(sale),
        distance: at.distanceTo(saleDots.latLng(sale)),
        name: sales.names[sale],
        date: day(sales.day[sale]),
        price: sales.price[sale],
        factors,
        adjusted: comparables.adjusted[i],
        weight: comparables.weight[i],
      });
    }
    return found;
  }

  function showHomes({ map, root, data }, saleDots) {
    const { homes, scale } = data;
    const dots = new Dots(homes);
    const isValued = (i) => !Number.isNaN(homes.value[i]);
    const money = (value) => figure(value, scale.unit);
    const valueOf = (i) => (isValued(i) ? money(homes.value[i]) : "Not valued");
    const painting = new Painting(
      (context, view) => {
        const shown = dots.within(view, isValued);
        dots.paint(context, view, shown, scale.colours, (i) => homes.classes[i]);
        // A few crosses must stand out, but a crowd of them must not drown the values.
        const refused = dots.within(view, (i) => !isValued(i));
        const radius = 0.7 * Dots.radius(shown.length + refused.length, view);
        dots.paintCrosses(context, view, refused, Math.max(refused.length > 100 ? 2 : 3.5, radius));
      },
      { depth: 2, className: "gk-homes" },
    );
    const card = root.querySelector(".gk-card");
    let links;

    function close() {
      card.hidden = true;
      links?.layer.remove();
      root.classList.remove("gk-chosen");
    }

    /** Steps through the homes that share one spot, as flats do. */
    function pager(home) {
      const { x, y } = homes;
      const spot = { west: x[home], east: x[home], south: y[home], north: y[home] };
      const here = dots.within(spot).sort((a, b) => a - b);
      if (here.length < 2) return null;
      const place = here.indexOf(home);
      const step = (by) => () => choose(here.at((place + by) % here.length));
      const count = `${place + 1} of ${here.length} homes here`;
      return element(
        "p",
        "gk-pager",
        button("", "Previous", step(-1), "‹"),
        count,
        button("", "Next", step(1), "›"),
      );
    }

    function summary(home) {
      if (!isValued(home)) return [element("p", "gk-reason", homes.reasons[home])];
      const range = `${data.level} range ${money(homes.low[home])} to ${money(homes.high[home])}`;
      const when = day(homes.day[home]);
      return [
        element("p", "gk-range", range, when && element("span", "gk-quiet", ` · as of ${when}`)),
      ];
    }

    /** Bring the lines into the part of the map that the card leaves free. */
    function reveal(points) {
      const isSheet = card.offsetWidth > 0.8 * map.getSize().x;
      const covered = isSheet ? [0, card.offsetHeight] : [card.offsetWidth, 0];
      map.fitBounds(L.latLngBounds(points), {
        paddingTopLeft: [36 + covered[0], 64],
        paddingBottomRight: [36, 28 + covered[1]],
        maxZoom: points.length > 1 ? 18 : Math.max(map.getZoom(), 13),
      });
    }

    function choose(home) {
      close();
      const at = Number.isNaN(homes.x[home]) ? null : dots.latLng(home);
      const sales = at ? comparablesOf(data, saleDots, home, at) : [];
      links = at && geoknn.drawComparables(map, at, sales, NUMBERED);
      const highlight = (i, on) => links.lines[i].getElement().classList.toggle("gk-lit", on);
      const parts = [
        button("gk-close", "Close", close, "×"),
        element("h2", "", homes.names[home], element("span", "gk-quiet", homes.ids[home])),
        element("p", "gk-value", valueOf(home)),
        ...summary(home),
        pager(home),
        sales.length &&
          element(
            "h3",
            "",
            `Weighted from ${sales.length} comparable sale${sales.length > 1 ? "s" : ""}`,
          ),
        sales.length && geoknn.comparablesTable(sales, scale.unit, highlight),
      ];
      card.replaceChildren(...parts.filter(Boolean));
      card.hidden = false;
      card.scrollTop = 0;
      root.classList.toggle("gk-chosen", sales.length > 0);
      if (at) reveal([at, ...sales.map((sale) => sale.at)]);
    }

    const homeAt = (latlng, pixels) => (map.hasLayer(painting) ? dots.at(map, latlng, pixels) : -1);
    map.on("click", ({ latlng }) => {
      const home = homeAt(latlng, 14);
      if (home < 0) close();
      else choose(home);
    });
    document.addEventListener("keydown", ({ key }) => key === "Escape" && close());
    if (homes.value.length === 1) choose(0);
    connectSearch(root.querySelector(".gk-search"), homes, valueOf, choose);
    const describe = (latlng) => {
      const home = homeAt(latlng, 9);
      map.getContainer().classList.toggle("gk-pointing", home >= 0);
      return home >= 0 && tipRow(homes.names[home], valueOf(home));
    };
    return { painting, describe };
  }

  function showImage({ data }) {
    const surface = new Surface(data.image, true);
    const refused = new Dots(data.refused);
    const paint = (context, view) => {
      surface.paint(context, view, data.scale);
      refused.paintCrosses(context, view, refused.within(view), 2.5);
    };
    const describe = (latlng) => {
      const { x, y } = geoknn.toPlane(latlng);
      const value = surface.at(x, y);
      return (
        value > 0 &&
        tipRow("Homes here, on average", figure(Number(value.toPrecision(3)), data.scale.unit))
      );
    };
    return {
      painting: new Painting(paint, { depth: 2, sharp: true, className: "gk-fill" }),
      describe,
    };
  }

  function showTypical({ map, data }, land) {
    const { scale } = data.typical;
    const surface = new Surface(data.typical.surface);
    const paint = (context, view) => surface.paint(context, view, scale, land.path(view));
    const painting = new Painting(paint, { depth: 1, sharp: true, className: "gk-fill" });
    const describe = (latlng) => {
      const point = geoknn.toPlane(latlng);
      const value = map.hasLayer(painting) && land.at(point) >= 0 && surface.at(point.x, point.y);
      return (
        value > 0 && tipRow("A typical home here", figure(Number(value.toPrecision(3)), scale.unit))
      );
    };
    return { painting, describe };
  }

  geoknn.kinds.values = (page) => {
    const { map, root, data, offer } = page;
    const land = new Shapes(data.land);
    const saleDots = new Dots(data.sales);
    const ground = geoknn.ground(land, saleDots).addTo(map);
    const layers = [data.homes ? showHomes(page, saleDots) : showImage(page)];
    if (data.typical) layers.push(showTypical(page, land));

    // Each has its own scale, so they take turns.
    const legends = root.querySelectorAll(".gk-legend");
    layers.forEach(({ painting }, i) => {
      offer(painting, ["Homes", "A typical home"][i]);
      painting.on("add", () => {
        legends.forEach((legend, k) => (legend.hidden = k !== i));
        // The layer control ignores changes made while it handles a click.
        setTimeout(() => layers[1 - i]?.painting.remove());
      });
    });
    layers[0].painting.addTo(map);
    offer(ground, "Sales");

    const tip = geoknn.tooltip(map);
    map.on("mouseout movestart click", () => tip());
    map.on("mousemove", ({ latlng, containerPoint }) => {
      const row = layers.map(({ describe }) => describe(latlng)).find(Boolean);
      tip(row && containerPoint, row);
    });
  };
})();
