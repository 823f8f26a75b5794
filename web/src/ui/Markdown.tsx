import markdownIt from "markdown-it";
import { createElement, Fragment, type ReactNode } from "react";

const parser = markdownIt({ html: false, linkify: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

type Token = ReturnType<typeof parser.parse>[number];

function link(token: Token, attribute: "href" | "src", text: ReactNode) {
  const href = String(token.attrGet(attribute));
  // A relative address would lead into the console, or its API.
  if (!/^https?:\/\//i.test(href)) return text;
  return (
    <a className="link" href={href} title={href} target="_blank" rel="noreferrer">
      {text}
    </a>
  );
}

const together = (nodes: ReactNode[]) => createElement(Fragment, null, ...nodes);

function element(token: Token, content: ReactNode): ReactNode {
  switch (token.type) {
    case "inline":
      return render(token.children ?? []);
    case "link_open":
      return link(token, "href", content);
    // Loading an image would tell its host whatever a model put in the address.
    case "image":
      return link(token, "src", `[image: ${token.content}]`);
    case "ordered_list_open":
      return <ol start={Number(token.attrGet("start") ?? 1)}>{content}</ol>;
    case "code_inline":
      return <code>{token.content}</code>;
    case "code_block":
    case "fence":
      return <pre>{token.content}</pre>;
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      if (token.nesting === 0) return token.content;
      return token.hidden ? content : createElement(token.tag, null, content);
  }
}

/** Deeper than this, emphasis only counts as text. The parser bounds the nesting of blocks alone. */
const MOST_DEPTH = 40;

function render(tokens: Token[]) {
  const open: { token: Token; siblings: ReactNode[] }[] = [];
  let nodes: ReactNode[] = [];
  for (const token of tokens) {
    if (token.nesting === 1) {
      open.push({ token, siblings: nodes });
      if (open.length <= MOST_DEPTH) nodes = [];
    } else if (token.nesting === 0) {
      nodes.push(element(token, null));
    } else {
      const closed = open.pop();
      if (!closed || closed.siblings === nodes) continue;
      closed.siblings.push(element(closed.token, together(nodes)));
      nodes = closed.siblings;
    }
  }
  return together(nodes);
}

/** Builds elements from the parser's tokens, so no text ever passes through HTML. */
export default function Markdown({ text }: { text: string }) {
  return <div className="prose">{render(parser.parse(text, {}))}</div>;
}
