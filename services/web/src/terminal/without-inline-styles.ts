// xterm.js writes `<style>` elements and `style` attributes, which the page's content security policy forbids, and it has
// no option to do otherwise. The same styles are allowed through the CSS object model, so they are redirected there.

// A cell in true colour is a span, made whenever its row is drawn.
HTMLSpanElement.prototype.setAttribute = function (name, value): void {
  if (name === "style") this.style.cssText = value;
  else HTMLElement.prototype.setAttribute.call(this, name, value);
};

const create = document.createElement.bind(document);

function createElement(name: string): HTMLElement {
  if (name !== "style") return create(name);
  const sheet = new CSSStyleSheet();
  document.adoptedStyleSheets.push(sheet);
  return Object.defineProperty(create("template"), "textContent", { set: (css: string) => sheet.replaceSync(css) });
}

/** For `Terminal.open`, which makes all the terminal's `<style>` elements. */
export function withoutInlineStyles(open: () => void): void {
  document.createElement = createElement;
  try {
    open();
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}
