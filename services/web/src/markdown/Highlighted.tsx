import { limits } from "@baton/protocol";
import { common, createLowlight } from "lowlight";
import { createElement, Fragment, type ReactNode } from "react";

const lowlight = createLowlight(common);

type Piece = ReturnType<typeof lowlight.highlight>["children"][number];

function draw(piece: Piece): ReactNode {
  if (piece.type !== "element") return "value" in piece ? piece.value : null;
  return createElement(
    "span",
    { className: [piece.properties.className].flat().join(" ") },
    ...piece.children.map(draw),
  );
}

export default function Highlighted({ text, language }: { text: string; language: string }): ReactNode {
  if (text.length > limits.maxHighlightedChars || !lowlight.registered(language)) return text;
  return createElement(Fragment, null, ...lowlight.highlight(language, text).children.map(draw));
}
