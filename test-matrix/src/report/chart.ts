import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { extra } from "../extras.js";
import { rounded } from "../figures.js";
import { DOCS } from "./page.js";

/** One small bar chart, on a scale of its own that starts at zero. */
export interface Panel {
  title: string;
  subtitle: string;
  bars: { label: string; value: number; marked: boolean }[];
}

/** Draws panels side by side into an SVG in docs/, and gives the Markdown that shows it. */
export async function chart(file: string, description: string, panels: Panel[]): Promise<string> {
  const { compile, parse, View } = await extra("charts");
  const concat = panels.map(({ title, subtitle, bars }) => ({
    title: { text: title, subtitle, anchor: "start", frame: "group" },
    width: 220,
    height: { step: 18 },
    data: { values: bars.map((bar) => ({ ...bar, text: rounded(bar.value) })) },
    encoding: {
      y: {
        field: "label",
        type: "nominal",
        sort: null,
        title: null,
        axis: { ticks: false, labelPadding: 6 },
      },
      x: { field: "value", type: "quantitative", axis: null },
    },
    layer: [
      {
        mark: "bar",
        encoding: { color: { condition: { test: "datum.marked", value: "#1f6feb" }, value: "#aab2bd" } },
      },
      { mark: { type: "text", align: "left", dx: 4 }, encoding: { text: { field: "text" } } },
    ],
  }));
  const { spec } = compile({
    concat,
    columns: 2,
    spacing: 28,
    padding: 12,
    config: { view: { stroke: null } },
  });
  writeFileSync(join(DOCS, file), `${await new View(parse(spec), { renderer: "none" }).toSVG()}\n`);
  return `![${description}](${file})`;
}
