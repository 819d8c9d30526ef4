import type { MathsToken } from "@baton/transcript/markdown";
import { Image, Square, SquareCheck } from "lucide-react";
import type { MarkedToken, Token, Tokens } from "marked";
import { createElement, Fragment, lazy, memo, type ReactNode, Suspense, useDeferredValue, useState } from "react";
import { Boundary } from "../ui/Boundary.tsx";
import { CopyButton } from "../ui/buttons.tsx";
import { Mark } from "../ui/Mark.tsx";
import { BlockLexer, isOutwardLink } from "./lexer.ts";

const Highlighted = lazy(() => import("./Highlighted.tsx"));
const Maths = lazy(() => import("./Maths.tsx"));

type Known = MarkedToken | MathsToken;

/** Children that are told apart by position alone. */
const inOrder = (children: ReactNode[]): ReactNode => createElement(Fragment, null, ...children);
const draw = (tokens: Token[]): ReactNode => inOrder(tokens.map((token) => drawToken(token as Known)));

const decodeEntities = (text: string): string =>
  text.replace(/&#?\w+;/g, (entity) => new DOMParser().parseFromString(entity, "text/html").body.textContent || " ");

function OnDemand({ plain, children }: { plain: ReactNode; children: ReactNode }): ReactNode {
  return (
    <Boundary fallback={plain}>
      <Suspense fallback={plain}>{children}</Suspense>
    </Boundary>
  );
}

function CodeBlock({ text, language }: { text: string; language: string }): ReactNode {
  return (
    <div className="code-block">
      <div className="code-head">
        <span>{language || "text"}</span>
        <CopyButton text={text} label="Copy code" />
      </div>
      <pre {...scrollable}>
        <code>
          <OnDemand plain={text}>{language ? <Highlighted text={text} language={language} /> : text}</OnDemand>
        </code>
      </pre>
    </div>
  );
}

/** The keyboard must be able to reach what scrolls sideways. */
const scrollable = { tabIndex: 0 };

function drawTable({ header, rows }: Tokens.Table): ReactNode {
  const drawRow = (cells: Tokens.TableCell[]): ReactNode =>
    createElement(
      "tr",
      null,
      ...cells.map(({ header, align, tokens }) => createElement(header ? "th" : "td", { align }, draw(tokens))),
    );
  return (
    <div className="table" {...scrollable}>
      <table>
        <thead>{drawRow(header)}</thead>
        <tbody>{inOrder(rows.map(drawRow))}</tbody>
      </table>
    </div>
  );
}

function drawLink({ href, title }: Tokens.Link | Tokens.Image, label: ReactNode): ReactNode {
  if (!isOutwardLink(href)) return label;
  return (
    <a href={decodeEntities(href)} title={title || href} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}

/** Tokens become elements and never HTML, so a reply can't bring markup of its own. */
function drawToken(token: Known): ReactNode {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "paragraph":
      return <p>{draw(token.tokens)}</p>;
    case "heading":
      return createElement(`h${Math.min(token.depth + 1, 6)}`, null, draw(token.tokens));
    case "blockquote":
    case "strong":
    case "em":
    case "del":
      return createElement(token.type, null, draw(token.tokens));
    case "hr":
    case "br":
      return createElement(token.type);
    case "list":
      return token.ordered ? <ol start={Number(token.start)}>{draw(token.items)}</ol> : <ul>{draw(token.items)}</ul>;
    case "list_item":
      return <li className={token.task ? "task" : undefined}>{draw(token.tokens)}</li>;
    case "checkbox":
      return token.checked ? <Mark icon={SquareCheck} label="Done" /> : <Mark icon={Square} label="Not done" />;
    case "table":
      return drawTable(token);
    case "code":
      return <CodeBlock text={token.text} language={token.lang?.split(/\s/, 1)[0] ?? ""} />;
    case "codespan":
      return <code>{token.text}</code>;
    case "maths":
      return (
        <OnDemand plain={<code>{token.text}</code>}>
          <Maths tex={token.text} display={token.display} />
        </OnDemand>
      );
    case "link":
      return drawLink(token, draw(token.tokens));
    case "image":
      // Loading it would send whatever its address holds to another host.
      return drawLink(token, inOrder([<Image key="icon" />, " ", token.text || "Image"]));
    case "html":
      return token.block ? <p className="raw">{token.raw.trimEnd()}</p> : token.raw;
    case "escape":
      return token.text;
    case "text":
      return token.tokens ? draw(token.tokens) : decodeEntities(token.text);
  }
}

/** A block changes only with its source, or when the whole text turns out to define links. */
const Block = memo(
  ({ token }: { token: Token; definitions: number }) => drawToken(token as Known),
  (a, b) => a.token.raw === b.token.raw && a.definitions === b.definitions,
);

const Blocks = memo(({ text, streaming }: { text: string; streaming: boolean }) => {
  const [lexer] = useState(() => new BlockLexer());
  const tokens = lexer.lex(text, streaming);
  const definitions = streaming ? 0 : tokens.filter(({ type }) => type === "def").length;
  return inOrder(tokens.map((token) => createElement(Block, { token, definitions })));
});

export function Markdown({ text, streaming = false }: { text: string; streaming?: boolean }): ReactNode {
  // Deferred, so that a key press never waits for a long reply to be drawn.
  const shown = useDeferredValue(text);
  return (
    <div className="prose">
      <Boundary fallback={<p className="raw">{text}</p>}>
        <Blocks text={shown} streaming={streaming || shown !== text} />
      </Boundary>
    </div>
  );
}
