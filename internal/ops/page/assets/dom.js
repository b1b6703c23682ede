// The page is built only through these, so that names and errors can become nothing but text.

const svgTags = new Set(["svg", "line", "path", "text"]);

// printable spells out what would be invisible, or would reorder the text around it.
const printable = (text) => String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// el makes an element. A child that is null, false or empty is left out.
export function el(tag, attributes, ...children) {
  const node = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child instanceof Node) node.append(child);
    else if (child || child === 0) node.append(printable(child));
  }
  return node;
}

// show fills the element with that id. It touches only what differs, so that a command stays
// selected while someone copies it.
export function show(id, ...children) {
  patch(document.getElementById(id), el("div", {}, ...children));
}

function patch(parent, wanted) {
  const nodes = [...wanted.childNodes];
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
  nodes.forEach((node, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(node);
    else if (old instanceof Element && old.cloneNode().isEqualNode(node.cloneNode())) patch(old, node);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
}
