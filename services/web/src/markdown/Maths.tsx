import { type ReactNode, useLayoutEffect, useRef } from "react";
import temml from "temml";
import "temml/dist/Temml-Local.css";

/** Temml builds MathML nodes, so it needs neither inline styles nor a set of fonts. */
export default function Maths({ tex, display }: { tex: string; display: boolean }): ReactNode {
  const ref = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => {
    if (!ref.current) return;
    try {
      temml.render(tex, ref.current, { displayMode: display, throwOnError: true, maxSize: [20, 200] });
    } catch {
      ref.current.textContent = tex;
    }
  }, [tex, display]);
  return <span ref={ref} className={display ? "maths display" : "maths"} />;
}
