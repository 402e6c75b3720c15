// Builds elements, and brings the page in line with them. A string always becomes a text node.

const svgTags = new Set(['svg', 'path']);

const nodes = children => children.flat(Infinity).filter(Boolean)
  .map(child => (child instanceof Node ? child : document.createTextNode(child)));

// h makes an element from "tag.class.class". Attributes and children that are false or empty are left out.
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) setAttribute(element, name, value);
  }
  element.append(...nodes(children));
  return element;
}

function setAttribute(element, name, value) {
  // The content security policy refuses the attribute, and allows the object model.
  if (name === 'style') element.style.cssText = value;
  else element.setAttribute(name, value);
}

// fill gives parent these children. It reuses the ones that it has, by data-key or else in
// order, so that focus, selected text, open details and animations outlast a refresh.
export function fill(parent, ...children) {
  const identity = node => `${node.nodeName} ${node.dataset?.key ?? ''}`;
  const spare = Map.groupBy(parent.childNodes, identity);
  const wanted = nodes(children).map(child => {
    const old = spare.get(identity(child))?.shift();
    return old ? patch(old, child) : child;
  });
  for (const unused of spare.values()) unused.forEach(node => node.remove());
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, wanted) {
  if (old.isEqualNode(wanted)) return old;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = wanted.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== 'open' && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) setAttribute(old, name, value);
  }
  fill(old, [...wanted.childNodes]);
  return old;
}
